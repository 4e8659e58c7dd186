#include "executor-svc/engine/pipe.h"

#include <absl/status/status_macros.h>

#include "common/rpc/time.h"

namespace tollbox::executor {
namespace {

constexpr int64_t kHelperWindowBytes = 512 << 10;
// A session may have many connections.
constexpr int64_t kPortWindowBytes = 64 << 10;
constexpr absl::Duration kLongestPipe = absl::Hours(24);

}  // namespace

absl::StatusOr<std::unique_ptr<Pipe>> Pipe::ToHelper(std::shared_ptr<Guest> guest,
                                                     std::string_view flag, std::string argument) {
  return Open(std::move(guest),
              {.argv = {guest::kInitProgram, std::string(flag), std::move(argument)},
               .folder = "/",
               .max_tasks = UINT32_MAX},
              kHelperWindowBytes);
}

absl::StatusOr<std::unique_ptr<Pipe>> Pipe::ToPort(std::shared_ptr<Guest> guest, uint16_t port) {
  return Open(std::move(guest), {.port = port}, kPortWindowBytes);
}

absl::StatusOr<std::unique_ptr<Pipe>> Pipe::Open(std::shared_ptr<Guest> guest, guest::Start start,
                                                 int64_t window_bytes) {
  start.paced = true;
  Assignment assignment = {.keep = Transcript::Keep::kUnread, .input_stays_open = true};
  *assignment.limits.mutable_wall_time() = rpc::ToProto(kLongestPipe);
  assignment.limits.set_kept_output_bytes(window_bytes);
  assignment.limits.set_output_bytes(INT64_MAX);
  ABSL_ASSIGN_OR_RETURN(const Guest::ProcessId id, guest->Start(start, std::move(assignment)));
  return std::unique_ptr<Pipe>(new Pipe(std::move(guest), id));
}

Pipe::~Pipe() {
  guest_->Kill(id_);
  guest_->Forget(id_);
}

Task<absl::StatusOr<std::string>> Pipe::Read(absl::Duration patience, std::stop_token cancelled) {
  CO_ASSIGN_OR_RETURN(auto read, co_await guest_->Read(id_, {.from = {offset_, INT64_MAX},
                                                             .wait = patience,
                                                             .wake_on_output = true,
                                                             .cancelled = std::move(cancelled)}));
  CO_RETURN_IF_ERROR(guest_->Check());
  job::v1::Outcome& outcome = *read.mutable_outcome();
  // An init that ignores its credit has lost some bytes.
  if (outcome.standard_output_truncated() || (outcome.standard_output().empty() && !read.ended())) {
    co_return absl::DeadlineExceededError("the sandbox has stalled");
  }
  offset_ = read.stdout_offset();
  exit_code_ = outcome.exit_code();
  guest_->Acknowledge(id_, offset_);
  co_return std::move(*outcome.mutable_standard_output());
}

Task<absl::StatusOr<std::optional<int>>> Pipe::AwaitStart() {
  // The init answers in order.
  CO_RETURN_IF_ERROR((co_await guest_->Ask(guest::Type::kHasProcesses, "")).status());
  CO_ASSIGN_OR_RETURN(const auto read, co_await guest_->Read(id_, {.from = {INT64_MAX, INT64_MAX},
                                                                   .wait = absl::ZeroDuration()}));
  co_return read.ended() ? std::optional(read.outcome().exit_code()) : std::nullopt;
}

Task<bool> Pipe::Write(std::string_view bytes, absl::Duration patience) {
  guest_->AddInput(id_, bytes);
  return guest_->AwaitInputSent(id_, patience);
}

}  // namespace tollbox::executor
