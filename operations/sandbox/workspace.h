#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "operations/operation.h"

// The `files` that go into a sandbox and the `artifactPaths` that come out.
namespace tollbox::operations {

inline constexpr std::string_view kWorkspace = "/workspace";
inline constexpr size_t kMaxInputBytes = 1 << 20;

// With a "~" at its start spelt out.
std::string ExpandHome(std::string_view path);

// A path as people write it, in one spelling: relative in the workspace, which itself is empty, and
// absolute in /home/user or /tmp. InvalidArgument: it leads elsewhere.
absl::StatusOr<std::string> SandboxPath(std::string_view path);

// Permissions in octal, such as "755".
absl::StatusOr<uint32_t> ReadMode(std::string_view field, std::string_view octal);

// Adds the two properties to an object's schema.
json::Value WithWorkspaceProperties(json::Value schema);

// REQUIRES: `arguments` fit that schema.
absl::Status PlanWorkspace(const json::Value& arguments, job::v1::Command& command);

// Each is {path, filename, mimeType, bytes, sha256, contentBase64}.
json::Array RenderArtifacts(const json::Value& arguments, const job::v1::Outcome& outcome);

}  // namespace tollbox::operations
