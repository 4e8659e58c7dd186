#pragma once

#include <span>
#include <string>
#include <vector>

#include "payment-svc/records/order.h"

// Every write to `payments`, the money that moves on a rail. Each function is a part of its
// caller's transaction, and changes only a payment in a state that it may leave that way.
namespace tollbox::payment::payment_store {

// A released payment may come back signed anew, and is then replaced.
void Insert(postgres::Transaction& sql, std::span<const PlacedOrder> orders);
void Release(postgres::Transaction& sql, const std::vector<std::string>& ids);
// Queues those that are held or declined for their rail, and gives them.
std::vector<Payment> Queue(postgres::Transaction& sql, const std::vector<std::string>& ids,
                           absl::Time now);

// For a rail that sends them in a transaction of the gas key.
bool LockIfAllQueued(postgres::Transaction& sql, const std::vector<std::string>& ids);
void MarkSent(postgres::Transaction& sql, const std::vector<std::string>& ids,
              int64_t transaction_id, absl::Time next_look);
// Only those that this transaction still carries.
void QueueAgain(postgres::Transaction& sql, const std::vector<std::string>& ids,
                int64_t transaction_id, absl::Time now);
// For a rail that hands them over one by one: takes up to `count` that are due, until `turn_ends`,
// and marks the queued ones as sent.
std::vector<Payment> TakeDue(postgres::Transaction& sql, const std::string& method,
                             const std::string& rail, int count, absl::Time now,
                             absl::Time turn_ends);
// Only for those that are still sent.
void RenewTurns(postgres::Transaction& sql, const std::vector<std::string>& ids,
                absl::Time turn_ends);
// Notes that whoever it was handed to has it on its way, and need not be asked again until then.
void MarkPending(postgres::Transaction& sql, const std::string& id, absl::Time until);

// Has its rail look again at that time, unless the payment has changed since it was read.
void Postpone(postgres::Transaction& sql, const Payment& payment, absl::Time next_look);
// Also posts them to the outbox. It gives the `index` in `ids` of each that it changed, and the
// account that its job has `credited`, if any, in the order in which captures lock accounts.
std::vector<postgres::Row> MarkPaid(postgres::Transaction& sql, const std::vector<std::string>& ids,
                                    const Arrived& arrived, absl::Time now);
// A refusal that is not final yields to whatever has happened since the payment was read.
bool MarkRefused(postgres::Transaction& sql, const Payment& payment, const Refused& refused,
                 absl::Time now, absl::Time next_look);
// Fails what is unsettled on an earlier instance of this local chain, which is gone.
void AbandonOtherInstances(postgres::Transaction& sql, const std::string& rail);

// False unless it was released or had failed.
bool DeleteUnspent(postgres::Transaction& sql, const std::string& id, const std::string& job_id);

}  // namespace tollbox::payment::payment_store
