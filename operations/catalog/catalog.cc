#include "operations/catalog/catalog.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "libs/text/text.h"
#include "operations/accounts/credits.h"
#include "operations/browser/browser.h"
#include "operations/sandbox/compute.h"
#include "operations/sandbox/exec.h"
#include "operations/sandbox/run.h"
#include "operations/sessions/sessions.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {
namespace {

struct Blocked {
  std::string_view name;
  std::string_view instead;
};

constexpr std::string_view kUseShell = "Run commands in a sandbox with POST /exec.";
constexpr std::string_view kNoOutsideEffects = "No tool changes a system outside the sandbox.";
constexpr Blocked kBlocked[] = {
    {"shell_exec", kUseShell},
    {"bash", kUseShell},
    {"python_exec", "Run python3 in a sandbox with POST /exec."},
    {"sql_write", kNoOutsideEffects},
    {"file_write", "Send files to a sandbox with POST /exec."},
    {"deploy", kNoOutsideEffects},
    {"kubectl", kNoOutsideEffects},
    {"docker_exec", kUseShell},
};

absl::StatusOr<const Operation*> FindAmong(std::string_view name, bool tools_only) {
  std::vector<std::string> known;
  for (const Operation& operation : All()) {
    if (tools_only && !operation.is_tool) continue;
    if (operation.name == name) return &operation;
    known.push_back(operation.name);
  }
  for (const Blocked& blocked : kBlocked) {
    if (blocked.name != name) continue;
    return absl::PermissionDeniedError(
        absl::StrCat("The tool ", name, " is blocked. ", blocked.instead));
  }
  const std::optional<std::string> closest = text::Closest(name, known);
  return absl::NotFoundError(
      absl::StrCat("There is no ", tools_only ? "tool " : "operation ", text::Quote(name), ". ",
                   closest ? absl::StrCat("Did you mean ", *closest, "?")
                           : absl::StrCat("Choose from ", absl::StrJoin(known, ", "), ".")));
}

}  // namespace

std::span<const Operation> All() {
#define TOLLBOX_ENTRY(Name) Name(),
  static const std::vector<Operation>& all = *new std::vector{
      Exec(), Compute(), SandboxRun(), Browser(), TOLLBOX_TOOLS(TOLLBOX_ENTRY, TOLLBOX_ENTRY)};
#undef TOLLBOX_ENTRY
  return all;
}

std::vector<std::string> Names() {
  return {std::from_range, All() | std::views::transform(&Operation::name)};
}

std::vector<std::string> BlockedNames() {
  std::vector<std::string> names;
  for (const Blocked& blocked : kBlocked) names.emplace_back(blocked.name);
  return names;
}

absl::StatusOr<const Operation*> Find(std::string_view name) { return FindAmong(name, false); }

absl::StatusOr<const Operation*> FindTool(std::string_view name) { return FindAmong(name, true); }

std::span<const Operation* const> Everything() {
  static const std::vector<const Operation*>& everything = *new auto([] {
    std::vector<const Operation*> listed;
    for (const Operation& operation : All()) listed.push_back(&operation);
    listed.push_back(&Credits());
    listed.append_range(SessionOperations());
    return listed;
  }());
  return everything;
}

absl::StatusOr<const Operation*> FindAny(std::string_view name) {
  const auto found = std::ranges::find(Everything(), name, &Operation::name);
  return found == Everything().end() ? Find(name) : *found;
}

}  // namespace tollbox::operations
