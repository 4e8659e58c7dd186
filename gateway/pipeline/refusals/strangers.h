#pragma once

#include "gateway/request/request.h"

// Holds a stranger's jobs to the rates. A request with no ticket, such as one that a paid job makes
// for itself, is not limited.
namespace tollbox::gateway::strangers {

// Ask before the hold, which reads the chain and writes rows.
Answer<> MayHold(const Request& request);

// Ask once a new hold turns out to cost nothing. It counts the job, and the request's size.
Answer<> TakeFreeJob(const Request& request);

// Ask before a priced job whose code was rejected gets its free receipt.
Answer<> TakeRejection(const Request& request);

void NoteRefusedHold(const Request& request, const Problem& refusal);

// `could_not_run` if that was known before the hold.
void NoteAttempt(const Request& request, const Answer<Reply>& reply, bool could_not_run);

// Whether it was refused because all strangers together are past a rate. That is no fault, or
// they could page the operator.
bool WasRationed(const Request& request);

}  // namespace tollbox::gateway::strangers
