#pragma once

#include <absl/status/status.h>

#include <string_view>

#include "operations/operation.h"

// The `files` that go into a sandbox and the `artifactPaths` that come out.
namespace tollbox::operations {

inline constexpr std::string_view kWorkspace = "/workspace";
inline constexpr size_t kMaxInputBytes = 1 << 20;

// Adds the two properties to an object's schema.
json::Value WithWorkspaceProperties(json::Value schema);

// REQUIRES: `arguments` fit that schema.
absl::Status PlanWorkspace(const json::Value& arguments, job::v1::Command& command);

// Each is {path, filename, mimeType, bytes, sha256, contentBase64}.
json::Array RenderArtifacts(const json::Value& arguments, const job::v1::Outcome& outcome);

}  // namespace tollbox::operations
