#pragma once

#include <absl/time/clock.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/async/latch.h"
#include "common/async/task.h"
#include "libs/json/value.h"
#include "operations/operation.h"
#include "operations/problem.h"

namespace tollbox::gateway {

class Feed;
class ReplyMemory;
class Ticket;
class Work;

// Names are lower case.
using Headers = std::vector<std::pair<std::string, std::string>>;

// Who sent a request, and how. Every door fills one in.
struct Origin {
  std::string request_id;
  // HTTP headers or gRPC metadata: the API key, and any payment.
  Headers headers;
  std::string address;
  // The path that offers name.
  std::string path;
  // The SHA-256 of the HTTP body, if offers are to be bound to it.
  std::string body_digest;
  absl::Time arrived = absl::Now();
  // Set if the client goes away. The pipeline goes on.
  Latch hung_up;
  // Its place in the gateway, and its reply's. Null unless it came through a public door.
  std::shared_ptr<Ticket> ticket;
  std::shared_ptr<ReplyMemory> reply_memory;
};

struct Request;

// Gives the members of a private reply's envelope, such as a new key. It is called once the job is
// paid for, and again for each replay. If it refuses, the reply stays owed.
using IssueSecrets =
    std::function<Task<Answer<json::Object>>(const Request& request, std::string job_id)>;

// A qualified request for a job.
struct Request {
  Origin origin;
  job::v1::Caller caller;
  const operations::Operation* operation = nullptr;
  operations::Call call;
  job::v1::Job job;
  // What the client sent, which the receipt commits to, and the same fit to be stored.
  json::Value sent;
  json::Value redacted;
  std::string idempotency_key;
  // If set, it is told the job's id once the job is held, and may then make a handle for it.
  std::function<void(const std::string& job_id)> on_held;
  // For a private operation.
  IssueSecrets issue_secrets;
  // The session that the request holds a token for. A repeat must name the same one.
  std::string session_id;
  // Null for a job that has a sandbox to itself, or needs none.
  std::shared_ptr<Work> work;
  // If set, it is given the command's output as that is written.
  std::shared_ptr<Feed> feed;
  // Its command is in the background, and its door is about to follow all of its output.
  bool is_followed = false;
  // What its door was sent and has no use for. They become part of the stored reply.
  std::vector<std::string> warnings;
};

// Keeps a result owed to its caller, unless it is told before it is destroyed that it has arrived.
class Delivery {
 public:
  virtual ~Delivery() = default;
  virtual void MarkDelivered() = 0;
};

// A paid job's result.
struct Reply {
  // Call this once the reply has reached the client. Until then, it is owed to them.
  void MarkDelivered() const {
    if (lease) lease->MarkDelivered();
  }

  std::string job_id;
  std::string proof_hash;
  std::string proof_salt;
  std::string payment_protocol;
  bool charged = false;
  bool replayed = false;
  int latency_ms = 0;
  // A canonical JSON object.
  std::string result;
  job::v1::Payment payment;
  // Where the money moved, if any did.
  std::string reference;
  // What the request's `issue_secrets` gave.
  json::Object private_fields;
  Headers headers;
  // Null if no other request could collect this reply, or it was delivered before.
  std::shared_ptr<Delivery> lease;
};

// The first header of that name, or nothing.
inline std::string_view FindHeader(const Headers& headers, std::string_view name) {
  const auto header = std::ranges::find(headers, name, &Headers::value_type::first);
  return header == headers.end() ? std::string_view() : header->second;
}

}  // namespace tollbox::gateway
