#pragma once

#include <string>
#include <vector>

#include "libs/json/value.h"

// Our schemas as language models are shown them, and arguments as they send them back.
namespace tollbox::operations {

// The schema in the subset that Gemini, OpenAI and Anthropic all take: one `type` for each value,
// and only description, enum, properties, required and items beside it. Limits and defaults move to
// the description. A value of no fixed shape, such as a map, becomes JSON in a string.
json::Value PortableSchema(const json::Value& schema);

// Arguments that fit `schema`, written to fit PortableSchema(schema).
json::Value PortableArguments(const json::Value& schema, json::Value arguments);

// The description, and after it any limits and default as sentences.
std::string DescribeWithLimits(const json::Value& schema);

// Undoes PortableArguments, and mends the slips that leave only one reading:
//  - JSON in a string, where the schema takes no string or takes any value
//  - a number or a boolean for a string, one entry for a list, a choice in another spelling
//  - "" or [] for an optional member that was meant to be left out. A schema says that these mean
//    something with `"minLength": 0`, or for a list by having a default.
// What cannot be mended is left for CheckSchema to refuse.
json::Value ReadLeniently(const json::Value& schema, const json::Value& arguments,
                          std::vector<std::string>& warnings);

}  // namespace tollbox::operations
