#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/request/request.h"
#include "libs/json/value.h"
#include "operations/problem.h"

namespace tollbox::gateway::mcp {

// What a tool answers.
struct Result {
  // A job's reply with its envelope, as REST gives it.
  static Result Of(const Reply& reply, json::Object further_envelope = {});
  // A refusal, with any offers. Clients throw on an HTTP error, so the model would not see one.
  static Result Of(const Problem& problem);

  // Adds a block of text for the model.
  void Say(std::string_view text);
  // Adds a block of image content, if `bytes` are a picture that a model can see.
  bool ShowImage(std::string_view bytes);

  // The CallToolResult. Unless it is wanted `whole`, what is long is shortened.
  json::Value Render(bool whole) const;

  // An object. It is the structured content, and its text is the first block.
  json::Value fields;
  bool failed = false;
  // The caller chose its size, so it is never shortened.
  bool sized = false;
  json::Array further_blocks = {};
  json::Value meta = {};
  std::function<void()> on_delivered = nullptr;
};

// What `fields` always fits. A strict client checks refusals and offers against it too, so it
// requires nothing. `gives` names the members of the tool's own answer.
json::Value OutputSchema(const json::Array& gives);

// Such as "image/png", judged by the first bytes.
std::optional<std::string_view> ImageType(std::string_view bytes);

}  // namespace tollbox::gateway::mcp
