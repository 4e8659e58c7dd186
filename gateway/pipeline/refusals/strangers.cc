#include "gateway/pipeline/refusals/strangers.h"

#include "gateway/overload/admission.h"
#include "libs/json/json.h"

namespace tollbox::gateway::strangers {
namespace {

bool IsFree(const Request& request) {
  return request.job.price_class() == operations::kFreePriceClass;
}

}  // namespace

Answer<> MayHold(const Request& request) {
  Ticket* ticket = request.origin.ticket.get();
  if (ticket == nullptr) return {};
  return IsFree(request) ? ticket->MayRunFreeJob() : ticket->MayTryPayment();
}

Answer<> TakeFreeJob(const Request& request) {
  Ticket* ticket = request.origin.ticket.get();
  if (ticket == nullptr || ticket->trusted()) return {};
  return ticket->TakeFreeJob(json::Write(request.redacted).size());
}

Answer<> TakeRejection(const Request& request) {
  if (request.origin.ticket) request.origin.ticket->NoteFailedPayment();
  return TakeFreeJob(request);
}

void NoteRefusedHold(const Request& request, const Problem& refusal) {
  if (request.origin.ticket && refusal.code() == "payment_refused") {
    request.origin.ticket->NoteFailedPayment();
  }
}

void NoteAttempt(const Request& request, const Answer<Reply>& reply, bool could_not_run) {
  Ticket* ticket = request.origin.ticket.get();
  if (ticket == nullptr) return;
  if (!reply) {
    // Our own passing faults are not held against those who retry through them.
    if (!IsFree(request) && (IsCallersFault(reply.error()) || could_not_run)) {
      ticket->NoteFailedPayment();
    }
  } else if (reply->replayed) {
    // Each such replay makes a key or a token.
    if (request.issue_secrets) {
      ticket->NoteFailedPayment();
    } else if (reply->charged) {
      ticket->NoteReplay(request.origin.headers);
    }
  } else if (reply->charged) {
    ticket->NotePaid();
  } else {
    ticket->NoteFreeResult(reply->result.size());
  }
}

bool WasRationed(const Request& request) {
  return request.origin.ticket && request.origin.ticket->rationed();
}

}  // namespace tollbox::gateway::strangers
