#include "gateway/sessions/client/archives.h"

#include <absl/status/status_macros.h>
#include <absl/strings/cord.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <map>
#include <set>

#include "common/async/when.h"
#include "common/telemetry/log.h"

namespace tollbox::gateway {
namespace {

using namespace sandbox::v1;

constexpr int kStoreThreads = 8;
// Longer than the executor waits for the program that reads or writes the files.
constexpr absl::Duration kChunkTimeout = absl::Minutes(2);
// A whole chunk would be given new pages at each hop, which costs more than moving it.
constexpr size_t kUnpackPieceBytes = 256 << 10;
constexpr std::string_view kStoreMark = "tollbox/store";

std::string ObjectOf(const Manifest::Chunk& chunk) {
  return absl::StrCat(chunk.holder(), "/", chunk.save(), "-",
                      absl::BytesToHexString(chunk.digest()));
}

// Zero for a name that is not ours.
int64_t SaveOf(std::string_view object) {
  const std::string_view name = object.substr(object.find('/') + 1);
  int64_t save = 0;
  return absl::SimpleAtoi(name.substr(0, name.find('-')), &save) ? save : 0;
}

absl::Status StoreFailure(absl::Status cause) {
  log::Warning("the store failed", {{"cause", cause}});
  cause.SetPayload(kStoreMark, absl::Cord());
  return cause;
}

// False if the stream has ended.
Task<bool> SendChunk(rpc::Stream& stream, std::string content) {
  UnpackFilesRequest piece;
  for (size_t sent = 0; sent < content.size(); sent += kUnpackPieceBytes) {
    piece.set_content(std::string_view(content).substr(sent, kUnpackPieceBytes));
    if (!co_await stream.Write(piece)) co_return false;
  }
  co_return true;
}

}  // namespace

Archives::Archives(StoreSettings settings, telemetry::Registry& metrics)
    : settings_(std::move(settings)),
      written_bytes_(metrics.GetCounter("tollbox_gateway_store_written_bytes_total",
                                        "Bytes of saves and snapshots written to the store.")),
      threads_(settings_.store ? kStoreThreads : 1, SIZE_MAX) {
  metrics
      .GetGauge("tollbox_gateway_store_limit_bytes", "The store's size, or 0 if it has no limit.")
      .Set(static_cast<double>(settings_.max_bytes));
}

template <typename Work>
Task<std::invoke_result_t<Work, Store&>> Archives::WithStore(Work work) const {
  if (!settings_.store) co_return StoreFailure(absl::UnavailableError("gateway.store is not set"));
  co_return co_await threads_.Run([&]() -> std::invoke_result_t<Work, Store&> {
    auto result = work(*settings_.store);
    if (result.ok()) return result;
    if constexpr (requires { result.status(); }) {
      return StoreFailure(result.status());
    } else {
      return StoreFailure(result);
    }
  });
}

Task<Answer<>> Archives::Check() const {
  if (!settings_.store) {
    co_return Refuse(ProblemKind::kUnsupported, "no_store",
                     "This server has nowhere to save sessions. Its operator must set "
                     "gateway.store.folder or gateway.store.url.");
  }
  if ((co_await WithStore([](Store& store) { return store.Probe(); })).ok()) co_return {};
  co_return std::unexpected(StoreUnavailable());
}

session::v1::Quotas Archives::quotas() const {
  session::v1::Quotas quotas;
  quotas.set_each_caller(settings_.quota_bytes);
  quotas.set_all_callers(settings_.max_bytes);
  return quotas;
}

Task<absl::StatusOr<Archives::Packed>> Archives::Pack(const Service& executor,
                                                      PackFilesRequest request, const Shelf& shelf,
                                                      crypto::Sha256Stream* whole) const {
  std::map<std::string, Manifest::Chunk> stored;
  for (const Manifest::Chunk& chunk : shelf.previous.chunks()) {
    if (stored.emplace(chunk.digest(), chunk).second) request.add_known_digests(chunk.digest());
  }
  rpc::Stream stream = co_await executor.client().Open<PackFilesResponse>(request, kChunkTimeout);
  stream.EndWrites();
  Packed packed;
  for (PackFilesResponse part; co_await stream.Read(part);) {
    if (part.has_end()) {
      packed.end = part.end();
      continue;
    }
    std::string content = std::move(*part.mutable_chunk()->mutable_content());
    const auto [found, is_new] = stored.try_emplace(part.chunk().digest());
    Manifest::Chunk& chunk = found->second;
    if (is_new) {
      if (crypto::Sha256({content}) != found->first)
        co_return absl::InternalError("a chunk lacks its digest");
      chunk.set_holder(shelf.holder);
      chunk.set_save(shelf.save);
      chunk.set_digest(found->first);
      chunk.set_size(std::ssize(content));
      CO_RETURN_IF_ERROR(
          co_await WithStore([&](Store& store) { return store.Put(ObjectOf(chunk), content); }));
      written_bytes_.Increment(static_cast<double>(content.size()));
    } else if (whole != nullptr) {
      CO_ASSIGN_OR_RETURN(content, co_await Read(chunk));
    }
    if (whole != nullptr) whole->Add(content);
    *packed.manifest.add_chunks() = chunk;
  }
  CO_RETURN_IF_ERROR(co_await stream.Finish());
  co_return packed;
}

Task<absl::Status> Archives::Unpack(const Service& executor, const SandboxName& sandbox,
                                    const Manifest& manifest) const {
  if (manifest.chunks().empty()) co_return absl::OkStatus();
  UnpackFilesRequest first;
  *first.mutable_sandbox() = sandbox;
  rpc::Stream stream = co_await executor.client().Open<UnpackFilesResponse>(first, kChunkTimeout);
  // Each chunk is fetched while the one before it is on its way.
  std::string content;
  for (const Manifest::Chunk& chunk : manifest.chunks()) {
    auto [next, is_open] =
        co_await WhenAll(Read(chunk), SendChunk(stream, std::exchange(content, {})));
    if (!is_open) break;
    CO_ASSIGN_OR_RETURN(content, std::move(next));
  }
  co_await SendChunk(stream, std::move(content));
  stream.EndWrites();
  UnpackFilesResponse unpacked;
  co_await stream.Read(unpacked);
  co_return co_await stream.Finish();
}

Task<absl::StatusOr<std::string>> Archives::Read(const Manifest::Chunk& chunk) const {
  return WithStore([&chunk](Store& store) -> absl::StatusOr<std::string> {
    ABSL_ASSIGN_OR_RETURN(std::string content, store.Get(ObjectOf(chunk)));
    if (crypto::Sha256({content}) == chunk.digest()) return content;
    return absl::DataLossError(absl::StrCat(ObjectOf(chunk), " is damaged"));
  });
}

Task<absl::Status> Archives::Sweep(const std::string& holder, int64_t first_save, int64_t last_save,
                                   const Manifest& kept) const {
  if (!settings_.store) co_return absl::OkStatus();
  const std::set<std::string> needed(std::from_range,
                                     kept.chunks() | std::views::transform(ObjectOf));
  CO_ASSIGN_OR_RETURN(const auto objects,
                      co_await WithStore([&](Store& store) { return store.List(holder); }));
  for (const std::string& object : objects) {
    if (SaveOf(object) < first_save || SaveOf(object) > last_save || needed.contains(object))
      continue;
    CO_RETURN_IF_ERROR(co_await WithStore([&](Store& store) { return store.Delete(object); }));
  }
  co_return absl::OkStatus();
}

bool IsStoreFailure(const absl::Status& status) {
  return status.GetPayload(kStoreMark).has_value();
}

Problem StoreUnavailable() {
  return MakeProblem(
      ProblemKind::kUnavailable, "store_unavailable",
      "The store of sessions' files is full, or does not answer. Nothing was changed "
      "or lost. Try again shortly.");
}

}  // namespace tollbox::gateway
