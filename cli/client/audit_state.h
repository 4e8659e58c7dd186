#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "libs/tlog/merkle.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::cli {

// How far a clean audit came, which `tollbox audit --state` keeps for the next.
struct AuditState {
  // With no such file, it is the beginning. InvalidArgument: the file holds something else.
  static absl::StatusOr<AuditState> Load(const std::filesystem::path& file);
  absl::Status Save(const std::filesystem::path& file) const;

  tlog::Frontier tree;
  // Its `entries` is the tree's size.
  books::v1::Bookmark books;
};

}  // namespace tollbox::cli
