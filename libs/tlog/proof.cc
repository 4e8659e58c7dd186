#include "libs/tlog/proof.h"

#include <absl/status/status_macros.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "libs/tlog/encoding.h"
#include "libs/tlog/merkle.h"

namespace tollbox::tlog {
namespace {

constexpr std::string_view kFirstLine = "c2sp.org/tlog-proof@v1";

absl::Status NotAProof(std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat("not a tlog-proof: ", why));
}

std::string AsWritten(std::string_view saved) {
  saved = absl::StripTrailingAsciiWhitespace(absl::StripPrefix(saved, "\xEF\xBB\xBF"));
  return absl::StrReplaceAll(saved, {{"\r\n", "\n"}}) + "\n";
}

}  // namespace

std::string FormatProof(const Proof& proof) {
  std::string text = absl::StrCat(kFirstLine, "\nindex ", proof.index, "\n");
  for (const std::string& hash : proof.hashes) {
    absl::StrAppend(&text, absl::Base64Escape(hash), "\n");
  }
  return absl::StrCat(text, "\n", proof.checkpoint);
}

absl::StatusOr<Proof> ParseProof(std::string_view text) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(AsWritten(text), absl::MaxSplits("\n\n", 1));
  const std::vector<std::string_view> lines = absl::StrSplit(parts.first, '\n');
  auto line = lines.begin();
  if (*line++ != kFirstLine) return NotAProof(absl::StrCat("it must start with ", kFirstLine));
  if (parts.second.empty()) return NotAProof("it must end with an empty line and a checkpoint");
  if (line != lines.end() && line->starts_with("extra ")) ++line;

  std::string_view index_line = line == lines.end() ? "" : *line++;
  const std::optional<uint64_t> index =
      absl::ConsumePrefix(&index_line, "index ") ? ParseDecimal(index_line) : std::nullopt;
  if (!index) return NotAProof("it needs a line \"index <number>\"");

  Proof proof{.index = *index, .checkpoint = parts.second};
  for (; line != lines.end(); ++line) {
    std::optional<std::string> hash = ParseBase64(*line);
    if (!hash || hash->size() != kHashBytes) {
      return NotAProof(absl::StrCat("line ", line - lines.begin() + 1, " is not a base64 hash"));
    }
    proof.hashes.push_back(*std::move(hash));
  }
  return proof;
}

absl::StatusOr<Inclusion> VerifyProof(std::string_view entry, std::string_view proof_text,
                                      const VerifierKey& key) {
  ABSL_ASSIGN_OR_RETURN(const Proof proof, ParseProof(proof_text));
  ABSL_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenCheckpoint(proof.checkpoint, key));
  if (!VerifyInclusion(LeafHash(entry), proof.index, checkpoint.size, proof.hashes,
                       checkpoint.root)) {
    return absl::UnauthenticatedError(
        "the proof does not lead from this entry to the checkpoint's root");
  }
  return Inclusion{proof.index, std::move(checkpoint)};
}

}  // namespace tollbox::tlog
