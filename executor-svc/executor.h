#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <stop_token>
#include <string>

#include "common/async/task.h"
#include "common/async/worker_pool.h"
#include "executor-svc/capacity/slots.h"
#include "executor-svc/images/images.h"
#include "executor-svc/jobs/halts.h"
#include "executor-svc/jobs/reservations.h"
#include "executor-svc/jobs/staged_job.h"
#include "executor-svc/launchers/launchers.h"
#include "executor-svc/pool/pool.h"
#include "executor-svc/sessions/session_table.h"
#include "executor-svc/telemetry/metrics.h"
#include "executor-svc/tools/toolbox.h"
#include "tollbox/executor/v1/executor.pb.h"
#include "tollbox/job/v1/job.pb.h"

namespace tollbox::executor {

// What jobs may reach.
struct Outbound {
  egress::AllowList hosts;
  // Whether `hosts` is only for grants that ask for it, and not for all that do not refuse it.
  bool needs_grant = false;
  egress::FetchRules http_get;
};

struct JobRequest {
  std::string job_id;
  job::v1::Job job;
  job::v1::Caller caller;
  // The longest wait for a slot.
  absl::Duration queue_timeout;
  std::stop_token cancelled;
  // Optional. A built-in tool never calls it.
  OutputListener listener;
};

// Runs jobs within a fixed capacity. Safe to call from any thread.
//
// An error means that the caller's code never started, or that its outcome is lost.
//   InvalidArgument    it cannot start as written; the message is fit to show the caller
//   ResourceExhausted  the queue is full, or no slot or memory came free in time
//   Cancelled          it was cancelled, or halted before it started, and its sandbox is gone
//   anything else      our fault
class Executor {
 public:
  // The references must outlive it, and it must outlive every call.
  Executor(Launchers& launchers, Images& images, Capacity capacity, Metrics& metrics,
           Outbound outbound = {});

  // Without a live reservation for this very job, it queues like any other.
  Task<absl::StatusOr<job::v1::Outcome>> Run(JobRequest request, std::string reservation_id = "");

  // Does all but start the command, and keeps the sandbox for `ttl`. A built-in tool needs
  // nothing set aside, so its id is empty.
  Task<absl::StatusOr<v1::ReserveSandboxResponse>> Reserve(JobRequest request, absl::Duration ttl);
  void CancelReservation(const std::string& id) { reservations_.Cancel(id); }

  // Keeps a sandboxed job that Run has from starting. With `kill` it also ends one that has
  // started, here or in a session, which then has an outcome.
  void Halt(const std::string& job_id, bool kill);

  // Starts a session in the image and with the limits of the request's job. With `files_apart`, its
  // files go on a disk, or where there are none, add to its memory.
  Task<absl::StatusOr<std::shared_ptr<Session>>> OpenSession(sandbox::v1::SandboxName name,
                                                             JobRequest request, bool files_apart);
  SessionTable& sessions() { return sessions_; }
  Images& images() { return images_; }

  v1::DescribeSandboxesResponse Describe(const job::v1::Caller& caller,
                                         std::string_view destination = "") const;

  // Runs a test job on each launcher at first, and again after any fault of ours, until one passes.
  // Gives the default launcher's health. Blocks.
  absl::Status CheckHealth();

 private:
  std::string_view LauncherFor(const job::v1::Command& command) const;
  bool HasNetwork(const job::v1::Caller& caller) const;
  Task<absl::StatusOr<AdmittedJob>> Admit(JobRequest& request);
  Task<absl::StatusOr<job::v1::Outcome>> RunInSandbox(JobRequest& request,
                                                      const std::string& reservation);
  void Report(const JobRequest& request, const job::v1::Outcome& outcome);
  void Report(const JobRequest& request, const absl::Status& failure);

  Launchers& launchers_;
  Images& images_;
  Metrics& metrics_;
  const Outbound outbound_;
  const egress::ProxyContext proxies_;
  Slots slots_;
  // After all that a sandbox uses, and before all that can hold one.
  Scope guests_;
  Pool pool_;
  Reservations reservations_;
  Halts halts_;
  // For starting sandboxes. One thread for each slot, so a job that has one never waits for these.
  WorkerPool workers_;
  tools::Toolbox tools_;
  SessionTable sessions_;
};

}  // namespace tollbox::executor
