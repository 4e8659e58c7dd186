#pragma once

#include <filesystem>
#include <utility>

#include "gateway/store/store.h"

namespace tollbox::gateway {

// A folder for each holder, and in it a file for each object. Several processes may share it.
//
// A crash in the middle of a Put leaves a draft, whose name is the object's with a suffix. List
// gives it too, so that it is deleted with the rest.
class FolderStore final : public Store {
 public:
  // It never makes `root`: one that has gone is a fault, and must not pass for an empty store.
  explicit FolderStore(std::filesystem::path root) : root_(std::move(root)) {}

  absl::Status Put(const std::string& name, std::string_view bytes) override;
  absl::StatusOr<std::string> Get(const std::string& name) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& holder) override;
  // A holder's folder goes with its last object.
  absl::Status Delete(const std::string& name) override;
  absl::Status Probe() override;

 private:
  absl::StatusOr<std::filesystem::path> PathOf(const std::string& name) const;
  absl::Status CheckRoot() const;

  const std::filesystem::path root_;
};

}  // namespace tollbox::gateway
