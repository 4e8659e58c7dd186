#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>
#include <vector>

#include "common/postgres/transaction.h"
#include "tollbox/books/v1/books.pb.h"

namespace tollbox::payment::audit {

inline constexpr size_t kPageSize = 64;

// What a finding is about.
struct Item {
  std::string subject;
  std::string payer;
  int64_t amount = 0;
};

// What one page of one pass of the audit has found.
struct Page {
  using Finding = books::v1::Finding;

  void Mismatch(const Item& item, std::string_view why) { Add(Finding::KIND_MISMATCH, item, why); }
  void OwedByUs(const Item& item, std::string_view why) {
    Add(Finding::KIND_OWED_BY_US, item, why);
  }
  void OwedToUs(const Item& item, std::string_view why) {
    Add(Finding::KIND_OWED_TO_US, item, why);
  }
  void Add(Finding::Kind kind, const Item& item, std::string_view why) {
    Finding& finding = *found.add_findings();
    finding.set_kind(kind);
    finding.set_subject(item.subject);
    finding.set_payer(item.payer);
    finding.set_amount(item.amount);
    finding.set_detail(why);
  }
  void Checked(std::string_view what) { ++(*found.mutable_checked())[what]; }
  void Skipped(std::string_view rail) { ++(*found.mutable_skipped())[rail]; }
  // Goes on after the last of these rows, if they filled the page.
  void ContinueAfter(const std::vector<postgres::Row>& rows, const char* key) {
    if (rows.size() == kPageSize) next = rows.back().Text(key);
  }

  // Where this page starts, and where the next does. Both are empty at their end of the pass.
  std::string cursor;
  std::string next;
  int64_t from_block = 0;
  books::v1::ReconcileResponse found;
};

// Checks one page of one kind of record. It blocks.
using Pass = std::function<absl::Status(Page&)>;

inline constexpr std::string_view kNotShown =
    "the books say paid, but its rail shows no such payment";

}  // namespace tollbox::payment::audit
