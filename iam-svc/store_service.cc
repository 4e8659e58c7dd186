#include "iam-svc/store_service.h"

#include "iam-svc/incidents/outbox.h"
#include "iam-svc/incidents/restrictions.h"
#include "iam-svc/sessions/patrol.h"
#include "iam-svc/sessions/ports.h"
#include "iam-svc/sessions/recovery.h"
#include "iam-svc/sessions/saves.h"
#include "iam-svc/sessions/snapshots.h"

namespace tollbox::iam {

template <auto kStep, typename Request, typename Response>
Task<absl::StatusOr<Response>> StoreService::Transact(Request request) {
  co_return co_await store_.Transact([&](postgres::Transaction& transaction, absl::Time now) {
    if constexpr (requires { kStep(transaction, request, now); }) {
      return kStep(transaction, request, now);
    } else {
      return kStep(transaction, request, now, options_);
    }
  });
}

void StoreService::AddTo(rpc::Server& server) {
  Serve<sessions::Admit, sessions::Activate, sessions::Abandon, sessions::IssueToken,
        sessions::Find, sessions::Extend, sessions::End, sessions::List, sessions::Patrol,
        sessions::Report>(server);
  Serve<sessions::NoteChange, sessions::BeginSave, sessions::CommitSave, sessions::BeginResume,
        sessions::FinishResume>(server);
  Serve<sessions::AddSdkTokens, sessions::SetTimeout>(server);
  Serve<sessions::RecoverWallet>(server);
  Serve<sessions::OpenPort, sessions::ClosePort, sessions::FindPort>(server);
  Serve<sessions::BeginSnapshot, sessions::CommitSnapshot, sessions::FindSnapshots,
        sessions::DeleteSnapshot>(server);
  Serve<incidents::Block, incidents::Unblock, incidents::Pause, incidents::Resume, incidents::List,
        incidents::Patrol>(server);
  Serve<incidents::SaveEvent, incidents::ListEvents, incidents::DeleteEvent>(server);
}

}  // namespace tollbox::iam
