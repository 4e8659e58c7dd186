#include "common/tls/identity.h"

#include <absl/cleanup/cleanup.h>
#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/files/files.h"
#include "common/telemetry/log.h"

namespace tollbox::tls {
namespace {

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;

void FreeCertificates(STACK_OF(X509) * certificates) { sk_X509_pop_free(certificates, X509_free); }
using Certificates = Owned<STACK_OF(X509), FreeCertificates>;

Owned<BIO, BIO_free> Reader(const std::string& pem) {
  return Owned<BIO, BIO_free>(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
}

// Without this, OpenSSL would ask the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

absl::Status Fault(const std::filesystem::path& file, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat(file.string(), " ", problem));
}

absl::StatusOr<Certificates> ParseCertificates(const std::string& pem,
                                               const std::filesystem::path& file) {
  Certificates certificates(sk_X509_new_null());
  const auto reader = Reader(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr)) {
    sk_X509_push(certificates.get(), next);
  }
  const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  if (whole && sk_X509_num(certificates.get()) > 0) return certificates;
  return Fault(file, "must hold whole certificates in PEM form");
}

absl::Status CheckChain(const Certificates& chain, const Material& material, const Files& files,
                        const std::string& name) {
  X509* leaf = sk_X509_value(chain.get(), 0);
  constexpr unsigned kExactly = X509_CHECK_FLAG_NO_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT;
  if (X509_check_host(leaf, name.data(), name.size(), kExactly, nullptr) != 1) {
    return Fault(files.certificate, absl::StrCat("must bear the DNS name ", name));
  }
  ABSL_ASSIGN_OR_RETURN(const Certificates roots, ParseCertificates(material.roots, files.roots));
  for (const int purpose : {X509_PURPOSE_SSL_SERVER, X509_PURPOSE_SSL_CLIENT}) {
    const Owned<X509_STORE_CTX, X509_STORE_CTX_free> check(X509_STORE_CTX_new());
    X509_STORE_CTX_init(check.get(), nullptr, leaf, chain.get());
    X509_STORE_CTX_set0_trusted_stack(check.get(), roots.get());
    X509_STORE_CTX_set_purpose(check.get(), purpose);
    if (X509_verify_cert(check.get()) == 1) continue;
    return Fault(
        files.certificate,
        absl::StrCat("must be in date, be for serverAuth and clientAuth, and chain to ",
                     files.roots.string(), ": ",
                     X509_verify_cert_error_string(X509_STORE_CTX_get_error(check.get()))));
  }
  return absl::OkStatus();
}

// Also sets when it expires.
absl::Status Check(Material& material, const Files& files, const std::string& name) {
  const absl::Cleanup forget_errors = ERR_clear_error;
  ABSL_ASSIGN_OR_RETURN(const Certificates chain,
                        ParseCertificates(material.certificate, files.certificate));
  const X509* leaf = sk_X509_value(chain.get(), 0);
  const Owned<EVP_PKEY, EVP_PKEY_free> key(
      PEM_read_bio_PrivateKey(Reader(material.key).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) {
    return Fault(files.key, "must hold a private key in PEM form, with no password");
  }
  if (X509_check_private_key(leaf, key.get()) != 1) {
    return Fault(files.key, absl::StrCat("is not the key of ", files.certificate.string()));
  }
  tm expires{};
  ASN1_TIME_to_tm(X509_get0_notAfter(leaf), &expires);
  material.expires = absl::FromTM(expires, absl::UTCTimeZone());
  return files.roots.empty() ? absl::OkStatus() : CheckChain(chain, material, files, name);
}

absl::StatusOr<Material> Read(const Files& files) {
  Material material;
  ABSL_ASSIGN_OR_RETURN(material.certificate, files::Read(files.certificate));
  ABSL_ASSIGN_OR_RETURN(material.key, files::Read(files.key));
  if (files.roots.empty()) return material;
  ABSL_ASSIGN_OR_RETURN(material.roots, files::Read(files.roots));
  return material;
}

bool IsSame(const Material& a, const Material& b) {
  return a.certificate == b.certificate && a.key == b.key && a.roots == b.roots;
}

}  // namespace

std::string NameOf(std::string_view service) { return absl::StrCat(service, ".tollbox.internal"); }

absl::StatusOr<std::shared_ptr<Identity>> Identity::Load(Files files, std::string name) {
  absl::StatusOr<Material> material = Read(files);
  if (!material.ok()) return absl::InvalidArgumentError(material.status().message());
  ABSL_RETURN_IF_ERROR(Check(*material, files, name));
  std::shared_ptr<Identity> identity(new Identity(std::move(files), std::move(name)));
  const absl::MutexLock lock(identity->mutex_);
  identity->current_ = std::make_shared<Material>(*std::move(material));
  return identity;
}

std::shared_ptr<const Material> Identity::Current() const {
  const absl::MutexLock lock(mutex_);
  return current_;
}

void Identity::Reload() {
  absl::StatusOr<Material> material = Read(files_);
  const bool same = material.ok() && IsSame(*material, *Current());
  const absl::Status fault =
      material.ok() && !same ? Check(*material, files_, name_) : material.status();

  const absl::MutexLock lock(mutex_);
  if (std::exchange(last_fault_, fault) != fault && !fault.ok()) {
    log::Warning("keeping the last good certificate", {{"cause", fault.message()}});
  }
  if (same || !fault.ok()) return;
  current_ = std::make_shared<Material>(*std::move(material));
  std::erase_if(watchers_, [now = current_](const Watcher& watcher) { return !watcher(*now); });
  log::Info("certificate reloaded", {{"file", files_.certificate.string()}});
}

void Identity::Watch(Watcher watcher) {
  const absl::MutexLock lock(mutex_);
  if (watcher(*current_)) watchers_.push_back(std::move(watcher));
}

}  // namespace tollbox::tls
