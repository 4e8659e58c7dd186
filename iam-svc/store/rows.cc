#include "iam-svc/store/rows.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace tollbox::iam {

google::protobuf::Timestamp ToTimestamp(absl::Time time) {
  google::protobuf::Timestamp timestamp;
  timestamp.set_seconds(absl::ToUnixSeconds(time));
  return timestamp;
}

void Lock(postgres::Transaction& transaction, const std::vector<std::string>& names) {
  transaction.Query(R"(
      SELECT pg_advisory_xact_lock(id) FROM (
        SELECT hashtextextended(current_schema() || key, 0) AS id
        FROM unnest($1::text[]) AS key ORDER BY id) AS ordered)",
                    {names});
}

absl::Status CheckId(std::string_view field, std::string_view id) {
  constexpr size_t kMaxBytes = 512;
  if (!id.empty() && id.size() <= kMaxBytes && std::ranges::all_of(id, absl::ascii_isprint)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(field, " must be set, in printable ASCII"));
}

absl::StatusOr<Page> Page::Of(int32_t size, std::string_view token, int32_t most) {
  Page page{.size = size > 0 ? std::min(size, most) : most};
  if (token.empty() || absl::SimpleAtoi(token, &page.after)) return page;
  return absl::InvalidArgumentError("page_token must come from the page before");
}

std::string Page::NextToken(const std::vector<postgres::Row>& rows) const {
  return std::ssize(rows) < size ? "" : rows.back().Text("sequence");
}

}  // namespace tollbox::iam
