#include "cli/client/audit_state.h"

#include <absl/status/status_macros.h>

#include "common/files/files.h"
#include "libs/crypto/crypto.h"
#include "libs/json/json.h"

namespace tollbox::cli {

absl::StatusOr<AuditState> AuditState::Load(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> text = files::Read(file);
  if (absl::IsNotFound(text.status())) return AuditState();
  ABSL_RETURN_IF_ERROR(text.status());
  const json::Value saved = json::Parse(*text).value_or(json::Value());
  const int64_t entries = saved["entries"].AsInteger().value_or(-1);
  std::optional<tlog::Frontier> tree =
      tlog::Frontier::Restore(entries, crypto::FromHex(saved["tree"].Text()).value_or(""));
  const json::Object* blocks = saved["blocks"].AsObject();
  if (entries < 0 || !tree || blocks == nullptr) {
    return absl::InvalidArgumentError(
        file.string() + " is not an audit's state: give --state another file, or remove this one");
  }
  AuditState state{.tree = *std::move(tree)};
  state.books.set_entries(entries);
  state.books.mutable_time()->set_seconds(saved["time"].AsInteger().value_or(0));
  for (const auto& [rail, block] : *blocks) {
    (*state.books.mutable_blocks())[rail] = block.AsInteger().value_or(0);
  }
  return state;
}

absl::Status AuditState::Save(const std::filesystem::path& file) const {
  const json::Value saved =
      json::Object{{"entries", static_cast<int64_t>(tree.size())},
                   {"tree", crypto::ToHex(tree.Serialize())},
                   {"time", books.time().seconds()},
                   {"blocks", json::Object(books.blocks().begin(), books.blocks().end())}};
  return files::WriteAtomically(file, json::WritePretty(saved) + "\n");
}

}  // namespace tollbox::cli
