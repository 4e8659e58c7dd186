#include "executor-svc/tools/pure.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <openssl/evp.h>
#include <re2/re2.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <ranges>

#include "libs/json/json.h"

namespace tollbox::executor::tools {
namespace {

using json::Object;

constexpr absl::Duration kMaxCpuTime = absl::Seconds(1);
constexpr size_t kMaxSearchSteps = 100'000'000;

absl::Duration ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return absl::DurationFromTimespec(time);
}

// A body may well have a `status` of its own, so nothing else may stand beside these three.
bool IsWholeResponse(const json::Value& given) {
  const int64_t status = given["status"].AsInteger().value_or(0);
  if (status < 100 || status > 599) return false;
  return std::ranges::all_of(*given.AsObject(), [](const auto& member) {
    return member.first == "status" || member.first == "body" ||
           (member.first == "headers" && (member.second.AsObject() || member.second.IsNull()));
  });
}

Object UsualHeaders(const json::Value& body) {
  if (body.IsNull()) return {};
  return {{"content-type", body.AsString() ? "text/plain; charset=utf-8" : "application/json"}};
}

}  // namespace

absl::Status CheckOutputSize(size_t bytes) {
  if (bytes <= kMaxOutputBytes) return absl::OkStatus();
  return Fail("The output would be over ", kMaxOutputBytes >> 20, " MiB. Ask for less at a time.");
}

absl::Status CheckSearchCost(const re2::RE2& pattern, size_t text_bytes) {
  // Each step copies the groups' places.
  const size_t steps_per_byte =
      static_cast<size_t>(pattern.ProgramSize()) * (1 + pattern.NumberOfCapturingGroups() / 16);
  const size_t most = kMaxSearchSteps / steps_per_byte;
  if (text_bytes <= most) return absl::OkStatus();
  return Fail("A pattern of this size can search at most ", most,
              " bytes. Simplify it, or send shorter text.");
}

CpuBudget::CpuBudget() : start_(ThreadCpuTime()) {}

absl::Status CpuBudget::Check() {
  // The wall clock is far cheaper to read, and is never behind.
  spent_ = spent_ || (wall_.Elapsed() > kMaxCpuTime && ThreadCpuTime() - start_ > kMaxCpuTime);
  if (!spent_) return absl::OkStatus();
  return Fail("This needs over ", absl::FormatDuration(kMaxCpuTime),
              " of processor time. Send less at a time, or use a sandbox.");
}

Output JsonParse(const json::Value& arguments) { return json::Parse(arguments["json"].Text()); }

Output HashGenerate(const json::Value& arguments) {
  static const std::map<std::string_view, const char*> openssl_names = {
      {"blake2b512", "BLAKE2B-512"},
      {"keccak256", "KECCAK-256"},
      {"md5", "MD5"},
      {"sha1", "SHA1"},
      {"sha224", "SHA224"},
      {"sha256", "SHA256"},
      {"sha3-256", "SHA3-256"},
      {"sha3-512", "SHA3-512"},
      {"sha384", "SHA384"},
      {"sha512", "SHA512"},
  };

  const std::string* input = arguments["input"].AsString();
  if (input == nullptr) return absl::InvalidArgumentError("input must be a string.");
  const json::Value& algorithm = arguments["algorithm"];
  const auto name = openssl_names.find(algorithm.IsNull() ? "sha256" : algorithm.Text());
  if (name == openssl_names.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "algorithm must be one of: ", absl::StrJoin(std::views::keys(openssl_names), ", "), "."));
  }

  unsigned char digest[EVP_MAX_MD_SIZE];
  size_t size = 0;
  if (EVP_Q_digest(nullptr, name->second, nullptr, input->data(), input->size(), digest, &size) !=
      1) {
    return absl::InternalError(absl::StrCat("OpenSSL does not offer ", name->second));
  }
  return json::Value(absl::BytesToHexString({reinterpret_cast<const char*>(digest), size}));
}

Output MockApiCall(const json::Value& arguments) {
  json::Value request = Object{{"method", arguments["method"]}, {"url", arguments["url"]}};
  for (const std::string_view name : {"headers", "body"}) {
    if (!arguments[name].IsNull()) request.Set(name, arguments[name]);
  }
  const json::Value& given = arguments["response"];
  json::Value response = IsWholeResponse(given) ? given : Object{{"status", 200}, {"body", given}};
  if (response["headers"].IsNull()) response.Set("headers", UsualHeaders(response["body"]));
  if (response["body"].IsNull()) response.Set("body", nullptr);
  return Object{
      {"simulated", true}, {"request", std::move(request)}, {"response", std::move(response)}};
}

}  // namespace tollbox::executor::tools
