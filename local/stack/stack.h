#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <memory>

#include "libs/json/value.h"
#include "local/stack/plan.h"
#include "local/stack/settings.h"
#include "local/supervisor/data_folder.h"
#include "local/supervisor/supervisor.h"

namespace tollbox::local {

// The five services on one machine, with PostgreSQL and the chain where they are needed.
// Its threading and errors are Supervisor's. The destructor stops everything, in order.
class Stack {
 public:
  // Returns once the gateway says that every service serves.
  static absl::StatusOr<std::unique_ptr<Stack>> Start(const Flags& flags, const Say& say);
  ~Stack();

  // Keeps everything running until `done`.
  absl::Status RunUntil(absl::FunctionRef<bool()> done) { return supervisor_.RunUntil(done); }
  // Writes local.json and calls `announce`. Then keeps the file current and everything running,
  // until an error, or a signal and the wait for sessions that `drain_sessions` asks for.
  absl::Status Serve(absl::FunctionRef<void()> announce);

  const Settings& settings() const { return settings_; }
  const DataFolder& folder() const { return folder_; }
  // local.json, less `pids`.
  const json::Value& description() const { return plan_.description(); }

 private:
  Stack(Settings settings, DataFolder folder, Plan plan, const Say& say);

  Program Service(std::string_view name) const;
  absl::Status UseChain(const Chain::Instance& instance);
  void DrainSessions();
  absl::Status Publish() const;
  void Unpublish() const;

  Settings settings_;
  DataFolder folder_;
  Plan plan_;
  Say say_;
  // Last, so that the programs stop while the folder and the ports are still ours.
  Supervisor supervisor_;
};

}  // namespace tollbox::local
