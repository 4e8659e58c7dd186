#include "gateway/http/socket.h"

#include <absl/time/clock.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/post.hpp>

#include "common/telemetry/log.h"

namespace tollbox::gateway::http {
namespace {

using Timer = boost::asio::steady_timer;

std::shared_ptr<BIO> Reader(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

std::shared_ptr<SSL_CTX> NewContext(const tls::Material& material) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_cipher_list(context.get(), "ECDHE+AESGCM:ECDHE+CHACHA20");
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);

  const std::shared_ptr<BIO> chain = Reader(material.certificate);
  const auto next = [&] {
    return std::shared_ptr<X509>(PEM_read_bio_X509(chain.get(), nullptr, nullptr, nullptr),
                                 X509_free);
  };
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(Reader(material.key).get(), nullptr, nullptr, nullptr),
      EVP_PKEY_free);
  bool sound = SSL_CTX_use_certificate(context.get(), next().get()) == 1 &&
               SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  while (const std::shared_ptr<X509> issuer = next()) {
    sound = sound && SSL_CTX_add1_chain_cert(context.get(), issuer.get()) == 1;
  }
  return sound ? context : nullptr;
}

}  // namespace

SSL_CTX* TlsContext::Current() {
  const std::shared_ptr<const tls::Material> material = identity_->Current();
  if (std::exchange(material_, material) == material) return context_.get();
  if (std::shared_ptr<SSL_CTX> context = NewContext(*material)) {
    context_ = std::move(context);
  } else {
    log::Error("OpenSSL refused the certificate in gateway.tls; is its key too weak?");
  }
  return context_.get();
}

ClientSocket::ClientSocket(boost::asio::ip::tcp::socket socket, TlsContext* tls)
    : socket_(std::move(socket)), secure_(tls != nullptr) {
  Error error;
  interrupted_ = socket_.non_blocking(true, error).failed();
  if (!secure_) return;
  ssl_.reset(SSL_new(tls->Current()), SSL_free);
  if (ssl_ == nullptr || SSL_set_fd(ssl_.get(), socket_.native_handle()) != 1) {
    interrupted_ = true;
    return;
  }
  SSL_set_accept_state(ssl_.get());
}

Task<size_t> ClientSocket::Read(std::span<char> room, absl::Time deadline) {
  // A client that always has more to say must not keep the thread to itself.
  co_await Completion(
      [&](auto done) { boost::asio::post(socket_.get_executor(), [done] { done(Error()); }); });
  do {
    if (const std::optional<size_t> got = TryRead(room)) co_return *got;
  } while (co_await Await(reading_, deadline));
  co_return 0;
}

Task<size_t> ClientSocket::Write(std::string_view bytes, absl::Time deadline) {
  do {
    if (const std::optional<size_t> sent = TryWrite(bytes)) co_return *sent;
  } while (!interrupted_ && co_await Await(writing_, deadline));
  co_return 0;
}

std::optional<size_t> ClientSocket::TryRead(std::span<char> room) {
  if (interrupted_) return 0;
  ERR_clear_error();
  return Interpret(secure_ ? SSL_read(ssl_.get(), room.data(), static_cast<int>(room.size()))
                           : recv(socket_.native_handle(), room.data(), room.size(), 0),
                   reading_);
}

std::optional<size_t> ClientSocket::TryWrite(std::string_view bytes) {
  ERR_clear_error();
  return Interpret(secure_
                       ? SSL_write(ssl_.get(), bytes.data(), static_cast<int>(bytes.size()))
                       : send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_NOSIGNAL),
                   writing_);
}

std::optional<size_t> ClientSocket::Interpret(ssize_t result, Direction& direction) {
  if (result > 0) return result;
  direction.wanted = direction.usual;
  if (!secure_) {
    if (result < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
    return 0;
  }
  const int cause = SSL_get_error(ssl_.get(), static_cast<int>(result));
  if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_WANT_WRITE) return 0;
  direction.wanted = cause == SSL_ERROR_WANT_READ ? Wait::wait_read : Wait::wait_write;
  return std::nullopt;
}

Task<bool> ClientSocket::Await(Direction& direction, absl::Time deadline) {
  direction.timer.expires_after(absl::ToChronoNanoseconds(deadline - absl::Now()));
  direction.timer.async_wait([self = shared_from_this(), &direction](Error error) {
    // It may have been on its way here when its wait ended.
    if (error || direction.timer.expiry() > Timer::clock_type::now()) return;
    direction.timed_out = true;
    direction.cancel.emit(boost::asio::cancellation_type::total);
  });
  const Error error = co_await Completion([&](auto done) {
    socket_.async_wait(direction.wanted,
                       boost::asio::bind_cancellation_slot(direction.cancel.slot(), done));
  });
  direction.timer.expires_at(Timer::time_point::max());
  co_return !error;
}

void ClientSocket::OnceReadable(std::function<void()> callback) {
  socket_.async_wait(Wait::wait_read, [callback = std::move(callback)](Error) { callback(); });
}

void ClientSocket::Interrupt() {
  interrupted_ = true;
  Error error;
  std::ignore = socket_.cancel(error);
}

void ClientSocket::EndWriting() {
  if (ssl_ != nullptr && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
  shutdown(socket_.native_handle(), SHUT_WR);
}

void ClientSocket::Close() {
  EndWriting();
  interrupted_ = true;
  Error error;
  std::ignore = socket_.close(error);
}

}  // namespace tollbox::gateway::http
