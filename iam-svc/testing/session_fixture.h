#pragma once

#include <absl/strings/str_cat.h>

#include <set>
#include <string>

#include "common/rpc/time.h"
#include "iam-svc/sessions/patrol.h"
#include "iam-svc/sessions/ports.h"
#include "iam-svc/sessions/saves.h"
#include "iam-svc/sessions/snapshots.h"
#include "iam-svc/testing/iam_fixture.h"

namespace tollbox::iam {

// Plays a gateway's part in session.proto. Each caller has three places.
class SessionStore : public IamTest {
 protected:
  using Caller = job::v1::Caller;

  template <typename Request>
  auto Call(auto step, const Request& request, auto... more) {
    return test::Must(
        SyncWait(replica_.store.Transact([&](postgres::Transaction& sql, absl::Time now) {
          return step(sql, request, now, more...);
        })));
  }

  session::v1::AdmitSessionRequest Admission(const std::string& id, const Caller& caller) const {
    session::v1::AdmitSessionRequest request;
    request.set_session_id(id);
    *request.mutable_caller() = caller;
    request.set_epoch(1);
    *request.mutable_terms() = terms_;
    *request.mutable_quotas() = quotas_;
    return request;
  }
  session::v1::AdmitSessionResponse Admit(const session::v1::AdmitSessionRequest& request) {
    return Call(sessions::Admit, request, options_);
  }
  bool Admit(const std::string& id, const Caller& caller, const std::string& label = "") {
    auto request = Admission(id, caller);
    request.set_label(label);
    return !Admit(request).has_refusal();
  }
  // Buys 15 minutes, and gives a token.
  std::string Start(const std::string& id, const Caller& caller, const std::string& label = "") {
    EXPECT_TRUE(Admit(id, caller, label));
    session::v1::ActivateSessionRequest activation;
    activation.set_session_id(id);
    activation.mutable_placement()->set_instance("first run");
    activation.mutable_placement()->set_epoch(1);
    *activation.mutable_ttl() = rpc::ToProto(absl::Minutes(15));
    Call(sessions::Activate, activation);
    session::v1::IssueTokenRequest issue;
    issue.set_session_id(id);
    return Call(sessions::IssueToken, issue).token();
  }
  session::v1::Session Find(const Caller& caller, const std::string& id,
                            const std::string& token = "", const std::string& label = "") {
    session::v1::FindSessionRequest request;
    *request.mutable_caller() = caller;
    request.set_session_id(id);
    request.set_token(token);
    request.set_label(label);
    return Call(sessions::Find, request).session();
  }
  int64_t EpochOf(const std::string& id) {
    session::v1::FindSessionRequest request;
    request.set_session_id(id);
    request.set_again(true);
    return Call(sessions::Find, request).session().epoch();
  }
  session::v1::State End(const std::string& id, session::v1::State state) {
    session::v1::EndSessionRequest request;
    request.set_session_id(id);
    request.set_state(state);
    return Call(sessions::End, request).session().state();
  }
  void Extend(const std::string& id, const std::string& job_id, absl::Duration ttl) {
    session::v1::ExtendSessionRequest request;
    request.set_session_id(id);
    request.set_job_id(job_id);
    *request.mutable_ttl() = rpc::ToProto(ttl);
    Call(sessions::Extend, request);
  }

  static session::v1::Manifest OneChunk(const std::string& holder, int64_t save, int64_t bytes) {
    session::v1::Manifest manifest;
    session::v1::Manifest::Chunk& chunk = *manifest.add_chunks();
    chunk.set_holder(holder);
    chunk.set_save(save);
    chunk.set_size(bytes);
    return manifest;
  }
  // Gives the request that would commit it.
  session::v1::CommitSaveRequest BeginSave(
      const std::string& id, int64_t bytes,
      session::v1::Pause pause = session::v1::PAUSE_UNSPECIFIED) {
    session::v1::BeginSaveRequest begin;
    begin.set_session_id(id);
    begin.set_epoch(EpochOf(id));
    begin.set_pause(pause);
    session::v1::CommitSaveRequest commit;
    commit.set_session_id(id);
    commit.set_epoch(begin.epoch());
    commit.set_save(Call(sessions::BeginSave, begin).save());
    *commit.mutable_manifest() = OneChunk(id, commit.save(), bytes);
    commit.set_settled(true);
    commit.set_pause(pause);
    return commit;
  }
  void Save(const std::string& id, int64_t bytes,
            session::v1::Pause pause = session::v1::PAUSE_UNSPECIFIED) {
    EXPECT_TRUE(Call(sessions::CommitSave, BeginSave(id, bytes, pause)).committed());
  }
  session::v1::BeginResumeResponse BeginResume(const std::string& id, bool by_owner = true) {
    session::v1::BeginResumeRequest request;
    request.set_session_id(id);
    request.set_by_owner(by_owner);
    return Call(sessions::BeginResume, request);
  }
  session::v1::Session Resume(const std::string& id, const std::string& instance,
                              bool by_owner = true) {
    session::v1::FinishResumeRequest finish;
    finish.set_session_id(id);
    finish.set_by_owner(by_owner);
    finish.mutable_placement()->set_instance(instance);
    finish.mutable_placement()->set_epoch(BeginResume(id, by_owner).session().epoch());
    finish.mutable_isolation()->set_launcher(instance);
    return Call(sessions::FinishResume, finish).session();
  }

  session::v1::ReportSessionsResponse Report(const session::v1::ReportSessionsRequest& request) {
    return Call(sessions::Report, request, options_);
  }
  // It has been quiet for an hour.
  session::v1::ReportSessionsResponse Report(const std::string& id,
                                             session::v1::SandboxState sandbox) {
    session::v1::ReportSessionsRequest request;
    session::v1::Observation& observation = *request.add_observations();
    observation.set_session_id(id);
    observation.set_epoch(EpochOf(id));
    observation.set_sandbox(sandbox);
    *observation.mutable_quiet_for() = rpc::ToProto(absl::Hours(1));
    return Report(request);
  }
  session::v1::State Observe(const std::string& id, session::v1::SandboxState sandbox) {
    return Report(id, sandbox).sessions(0).state();
  }
  // Lets time pass in which the sandbox is seen often enough for its clock to run.
  void Serve(const std::string& id, absl::Duration time) {
    for (const absl::Time end = now_ + time; now_ < end;) {
      now_ = std::min(end, now_ + absl::Seconds(20));
      Observe(id, session::v1::SANDBOX_STATE_ALIVE);
    }
  }
  session::v1::PatrolSessionsResponse Patrol() {
    return Call(sessions::Patrol, session::v1::PatrolSessionsRequest());
  }
  // Each as "job: unused of bought".
  std::set<std::string> Refunds() {
    std::set<std::string> refunds;
    const auto due = Patrol();
    for (const session::v1::UnusedTime& time : due.refunds()) {
      refunds.insert(absl::StrCat(time.job_id(), ": ", rpc::FromProto(time.unused()), " of ",
                                  rpc::FromProto(time.bought())));
    }
    return refunds;
  }
  void ReportEmptied(const std::string& holder) {
    session::v1::ReportSessionsRequest request;
    request.add_emptied_holders(holder);
    Report(request);
  }
  void Sweep() {
    test::Must(replica_.database->Transact(
        [&](postgres::Transaction& sql) { return sessions::DeleteExpired(sql, now_); }));
  }

  Replica replica_{*this, {}};
  const sessions::Options options_{.places_per_caller = 3};
  const Caller alice_ = WithPayer("0xA1"), bob_ = WithPayer("0xB0");
  // What starts and snapshots ask with.
  session::v1::Terms terms_;
  session::v1::Quotas quotas_;
};

}  // namespace tollbox::iam
