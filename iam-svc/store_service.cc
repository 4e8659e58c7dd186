#include "iam-svc/store_service.h"

#include "iam-svc/incidents/outbox.h"
#include "iam-svc/incidents/restrictions.h"
#include "iam-svc/sessions/sessions.h"

namespace tollbox::iam {

template <auto kStep, typename Request, typename Response>
Task<absl::StatusOr<Response>> StoreService::Transact(Request request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return kStep(transaction, request, now);
  });
}

Task<absl::StatusOr<session::v1::AdmitSessionResponse>> StoreService::Admit(
    session::v1::AdmitSessionRequest request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    return sessions::Admit(transaction, request, now, sessions_per_caller_);
  });
}

void StoreService::AddTo(rpc::Server& server) {
  server.Handle(*this, &StoreService::Admit);
  Serve<sessions::Activate, sessions::Abandon, sessions::IssueToken, sessions::Find,
        sessions::Extend, sessions::End, sessions::List, sessions::Patrol, sessions::Report>(
      server);
  Serve<incidents::Block, incidents::Unblock, incidents::Pause, incidents::Resume, incidents::List,
        incidents::Patrol>(server);
  Serve<incidents::SaveEvent, incidents::ListEvents, incidents::DeleteEvent>(server);
}

}  // namespace tollbox::iam
