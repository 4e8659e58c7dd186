#pragma once

#include "iam-svc/sessions/sessions.h"

namespace tollbox::iam::sessions {

// Gives a wallet that has proved itself new secrets for all that it has. session.proto says more.
absl::StatusOr<v1::RecoverWalletResponse> RecoverWallet(postgres::Transaction& transaction,
                                                        const v1::RecoverWalletRequest& request,
                                                        absl::Time now);

}  // namespace tollbox::iam::sessions
