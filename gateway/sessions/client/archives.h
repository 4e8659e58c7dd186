#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/async/worker_pool.h"
#include "common/telemetry/metrics.h"
#include "gateway/services/services.h"
#include "gateway/store/store.h"
#include "libs/crypto/crypto.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"
#include "tollbox/session/v1/session.pb.h"

namespace tollbox::gateway {

using session::v1::Manifest;

// Carries tars between executors and the store, one chunk at a time, and never looks inside them.
// A failure of the store is logged here, and IsStoreFailure tells it from an executor's.
// Thread-safe.
class Archives {
 public:
  // A tar that the store has whole.
  struct Packed {
    Manifest manifest;
    sandbox::v1::PackFilesResponse::End end;
  };
  // Where a tar's new chunks go, and which ones the store has.
  struct Shelf {
    std::string holder;
    int64_t save = 0;
    Manifest previous;
  };

  Archives(StoreSettings settings, telemetry::Registry& metrics);

  // Refuses with 501 or 503, unless the store takes a write.
  Task<Answer<>> Check() const;
  session::v1::Quotas quotas() const;

  // `whole`, if given, is told all of the tar's bytes.
  Task<absl::StatusOr<Packed>> Pack(const Service& executor, sandbox::v1::PackFilesRequest request,
                                    const Shelf& shelf,
                                    crypto::Sha256Stream* whole = nullptr) const;
  Task<absl::Status> Unpack(const Service& executor, const sandbox::v1::SandboxName& sandbox,
                            const Manifest& manifest) const;
  // Its bytes, checked against its digest.
  Task<absl::StatusOr<std::string>> Read(const Manifest::Chunk& chunk) const;

  // Deletes the holder's objects from that range of saves, but for those in `kept`.
  Task<absl::Status> Sweep(const std::string& holder, int64_t first_save = 0,
                           int64_t last_save = INT64_MAX, const Manifest& kept = {}) const;

 private:
  // Calls the store on one of its own threads.
  template <typename Work>
  Task<std::invoke_result_t<Work, Store&>> WithStore(Work work) const;

  const StoreSettings settings_;
  telemetry::Counter& written_bytes_;
  mutable WorkerPool threads_;
};

bool IsStoreFailure(const absl::Status& status);
Problem StoreUnavailable();

}  // namespace tollbox::gateway
