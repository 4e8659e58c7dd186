#include <absl/status/status_macros.h>
#include <absl/strings/str_cat.h>

#include "cli/commands/commands.h"
#include "cli/connection/connection.h"
#include "libs/crypto/crypto.h"
#include "libs/evm/dollars.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::cli {
namespace {

constexpr char kRefundExamples[] = "  tollbox refund 0b9e4c1e-6f0a-4c58-9d0e-3f6a1b2c7d41";

class Refund final : public Command {
 public:
  Usage Describe() override {
    std::vector<Option> options = {{"JOB", "", &job_id_, "The job's id"}};
    admin_.AddOptions(options);
    return {"refund", "Pay a job's price back, once, and log it", options, kRefundExamples};
  }

  absl::Status Run(Console& console) override {
    if (!job_id_) return absl::InvalidArgumentError("give the id of the job to refund");
    books::v1::RefundJobRequest request;
    request.set_job_id(*job_id_);
    ABSL_ASSIGN_OR_RETURN(const auto refund,
                          admin_.Call<books::v1::RefundJobResponse>(request, absl::Minutes(6)));
    if (!refund.obstacle().empty()) {
      return absl::UnavailableError("the refund is stored, and is owed: " + refund.obstacle());
    }
    if (!refund.done()) {
      return absl::UnavailableError(
          "the refund is stored, and will be finished; run this again to see it, which cannot pay "
          "twice");
    }
    const std::string amount = evm::FormatDollars(refund.amount());
    const std::string price = evm::FormatDollars(refund.price());
    const std::string share = amount == price ? "" : " of $" + price + ", for unused time,";
    const std::string proof_hash = crypto::ToHex(refund.proof_hash());
    console.Result(json::Object{{"jobId", *job_id_},
                                {"amount", amount},
                                {"price", price},
                                {"recipient", refund.recipient()},
                                {"reference", refund.reference()},
                                {"proofHash", proof_hash},
                                {"repeated", refund.repeated()}},
                   absl::StrCat(refund.repeated() ? "Already refunded $" : "Refunded $", amount,
                                share, " to ", refund.recipient(), "\nreference  ",
                                refund.reference(), "\nproofHash  ", proof_hash));
    return absl::OkStatus();
  }

 private:
  AdminConnection admin_;
  std::optional<std::string> job_id_;
};

}  // namespace

void AddRefund(Commands& all) { AddCommands<Refund>(all); }

}  // namespace tollbox::cli
