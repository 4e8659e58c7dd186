#pragma once

#include <optional>

#include "operations/operation.h"
#include "operations/tools/web_url.h"

namespace tollbox::operations {

// POST /browser: opens a page in Chromium, runs a Playwright script on it, and gives what it shows.
Operation Browser();

// For any other job than the browser's, these two give nothing.
// The request's `url`, in its one plain form, and its `timeout_ms`, as a policy is to see them.
json::Object BrowserArgumentsOf(const job::v1::Job& job);
// The first address that it opens.
std::optional<WebUrl> BrowserUrlOf(const job::v1::Job& job);

}  // namespace tollbox::operations
