#include "executor-svc/sessions/archive.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <set>

#include "executor-svc/engine/chunker.h"
#include "executor-svc/engine/files.h"
#include "executor-svc/engine/pipe.h"
#include "libs/crypto/crypto.h"

namespace tollbox::executor::archive {
namespace {

using sandbox::v1::PackFilesRequest;
using sandbox::v1::PackFilesResponse;
using Writer = rpc::Writer<PackFilesResponse>;

// For a helper to give or take some bytes. Within it a walk can look at millions of files.
constexpr absl::Duration kHelperPatience = absl::Seconds(50);
// A job can slow its helper down at will, so all waits for one have a budget, which its bytes add
// to.
constexpr absl::Duration kHelperBudget = absl::Minutes(2);
constexpr double kLeastBytesPerSecond = 4 << 20;
constexpr size_t kMaxSurveyBytes = 64;
constexpr int kFirstShellCode = 126;

// A job shares its sandbox with the helper, so whatever goes wrong there is the job's own doing.
absl::Status CannotCopy(std::string_view reason) {
  return absl::OutOfRangeError(absl::StrCat("The session's files cannot be copied: ", reason, "."));
}

absl::Status TooLarge(int64_t max_bytes) {
  return CannotCopy(absl::StrCat("as a tar they take more than ", max_bytes >> 20,
                                 " MiB, where a sparse file counts in full. Remove some"));
}

// Gives the helper's next bytes, or none once it has succeeded.
Task<absl::StatusOr<std::string>> ReadFrom(Pipe& helper, absl::Duration& budget) {
  const Stopwatch waited;
  absl::StatusOr<std::string> bytes = co_await helper.Read(std::min(kHelperPatience, budget));
  if (bytes.ok())
    budget +=
        absl::Seconds(static_cast<double>(bytes->size()) / kLeastBytesPerSecond) - waited.Elapsed();
  if (absl::IsDeadlineExceeded(bytes.status()))
    co_return CannotCopy("the program that copies them has stalled");
  if (!bytes.ok() || helper.exit_code() == 0) co_return bytes;
  if (helper.exit_code() < kFirstShellCode)
    co_return CannotCopy(workspace::Reason(helper.exit_code()));
  co_return CannotCopy(
      "the program that copies them was killed, or found no memory or no process free");
}

struct Survey {
  int64_t bytes = 0;
  std::string fingerprint;
};

Task<absl::StatusOr<Survey>> TakeSurvey(Session& session) {
  CO_ASSIGN_OR_RETURN(const auto helper, Pipe::ToHelper(session.guest(), guest::kSurveyFlag));
  std::string said;
  for (absl::Duration budget = kHelperBudget; said.size() <= kMaxSurveyBytes;) {
    CO_ASSIGN_OR_RETURN(const std::string more, co_await ReadFrom(*helper, budget));
    if (more.empty()) break;
    said += more;
  }
  const std::pair<std::string, std::string> words =
      absl::StrSplit(said.substr(0, kMaxSurveyBytes), ' ');
  Survey survey = {.fingerprint = words.second};
  if (!absl::SimpleAtoi(words.first, &survey.bytes) || survey.bytes <= 0)
    co_return CannotCopy("they were not counted");
  co_return survey;
}

Task<absl::Status> Send(const Writer& out, const PackFilesResponse& message) {
  co_return co_await out.Write(message) ? absl::OkStatus()
                                        : absl::CancelledError("the reader has gone");
}

// Takes or changes the pause's reservation, if the pack is for one.
absl::Status HoldPause(Session& session, const PackFilesRequest& request,
                       Session::Purpose purpose) {
  if (request.pause_reservation_id().empty()) return absl::OkStatus();
  return session.Reserve(request.pause_reservation_id(), purpose);
}

Task<absl::Status> SendChunks(Session& session, const PackFilesRequest& request,
                              const Writer& out) {
  CO_ASSIGN_OR_RETURN(const auto helper, Pipe::ToHelper(session.guest(), guest::kPackFlag));
  std::set<std::string> known(std::from_range, request.known_digests());
  Chunker chunker;
  int64_t total = 0;
  absl::Duration budget = kHelperBudget;
  for (bool ended = false; !ended;) {
    CO_ASSIGN_OR_RETURN(const std::string bytes, co_await ReadFrom(*helper, budget));
    ended = bytes.empty();
    total += std::ssize(bytes);
    if (total > request.max_bytes()) co_return TooLarge(request.max_bytes());
    chunker.Add(bytes);
    while (std::optional<std::string> content = chunker.Next(ended)) {
      PackFilesResponse message;
      PackFilesResponse::Chunk& chunk = *message.mutable_chunk();
      chunk.set_digest(crypto::Sha256({*content}));
      chunk.set_size(std::ssize(*content));
      if (known.insert(chunk.digest()).second) chunk.set_content(*std::move(content));
      CO_RETURN_IF_ERROR(co_await Send(out, message));
    }
  }
  co_return absl::OkStatus();
}

Task<absl::Status> PackHeld(Session& session, const PackFilesRequest& request, const Writer& out) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<void> counted, session.BeginPacking());
  const bool is_pause = !request.pause_reservation_id().empty();
  Session::Packed packed = {.save = request.save(), .activity = session.activity()};
  CO_ASSIGN_OR_RETURN(const guest::Frame processes,
                      co_await session.guest()->Ask(guest::Type::kHasProcesses, ""));
  CO_ASSIGN_OR_RETURN(const Survey survey, co_await TakeSurvey(session));
  if (survey.bytes > request.max_bytes()) co_return TooLarge(request.max_bytes());
  packed.fingerprint = survey.fingerprint;

  // A write through a mapping may change no size or time. So the survey is believed only about
  // processes in the background, and only while they live and the save is known not to be final.
  const Session::Packed last = session.packed();
  const bool is_final = is_pause || processes.payload.empty();
  PackFilesResponse message;
  PackFilesResponse::End& end = *message.mutable_end();
  end.set_unchanged(last.save > 0 && last.save == request.committed_save() &&
                    last.activity == packed.activity && last.fingerprint == packed.fingerprint &&
                    (last.settled || !is_final));
  if (!end.unchanged()) CO_RETURN_IF_ERROR(co_await SendChunks(session, request, out));

  packed.settled =
      is_pause || (is_final && !packed.activity.busy && session.activity() == packed.activity);
  end.set_settled(packed.settled);
  if (request.save() > 0) session.set_packed(std::move(packed));
  CO_RETURN_IF_ERROR(HoldPause(session, request, Session::Purpose::kPause));
  co_return co_await Send(out, message);
}

}  // namespace

Task<absl::StatusOr<int64_t>> Measure(Session& session) {
  CO_ASSIGN_OR_RETURN(const std::shared_ptr<void> counted, session.BeginPacking());
  CO_ASSIGN_OR_RETURN(const Survey survey, co_await TakeSurvey(session));
  co_return survey.bytes;
}

Task<absl::Status> Pack(Session& session, const PackFilesRequest& request, const Writer& out) {
  CO_RETURN_IF_ERROR(HoldPause(session, request, Session::Purpose::kPausing));
  const absl::Status packed = co_await PackHeld(session, request, out);
  if (!packed.ok()) session.Release(request.pause_reservation_id()).IgnoreError();
  co_return packed;
}

Task<absl::Status> Unpack(Session& session, sandbox::v1::UnpackFilesRequest piece,
                          const rpc::Reader<sandbox::v1::UnpackFilesRequest>& rest) {
  CO_ASSIGN_OR_RETURN(const auto helper, Pipe::ToHelper(session.guest(), guest::kUnpackFlag));
  while (co_await helper->Write(piece.content(), kHelperPatience) && co_await rest.Read(piece)) {
    CO_RETURN_IF_ERROR(session.KeepOpening());
  }
  // A tar that was cut off lacks its ending, and the helper says so.
  helper->EndWrites();
  absl::Duration budget = kHelperBudget;
  const absl::Status unpacked = (co_await ReadFrom(*helper, budget)).status();
  co_return unpacked == SessionEnded() ? CannotCopy(workspace::Reason(ENOMEM)) : unpacked;
}

}  // namespace tollbox::executor::archive
