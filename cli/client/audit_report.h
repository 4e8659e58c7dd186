#pragma once

#include <map>
#include <string>
#include <vector>

#include "libs/json/value.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::cli {

// What an audit has found. It counts and adds up every finding, and keeps the first of each kind.
class AuditReport {
 public:
  explicit AuditReport(size_t kept_of_each_kind) : limit_(kept_of_each_kind) {}

  void Add(const books::v1::ReconcileResponse& page);
  void AddMismatch(std::string subject, std::string detail);
  void AddChecked(const std::string& what, int64_t count) { checked_[what] += count; }

  int64_t mismatches() const { return GroupOf(books::v1::Finding::KIND_MISMATCH).count; }
  json::Value ToJson() const;
  std::string ToText() const;

 private:
  struct Group {
    int64_t count = 0;
    int64_t amount = 0;
    std::vector<books::v1::Finding> kept;
  };

  void Add(const books::v1::Finding& finding);
  const Group& GroupOf(books::v1::Finding::Kind kind) const;

  const size_t limit_;
  std::map<books::v1::Finding::Kind, Group> groups_;
  std::map<std::string, int64_t> checked_;
  std::map<std::string, int64_t> skipped_;
};

}  // namespace tollbox::cli
