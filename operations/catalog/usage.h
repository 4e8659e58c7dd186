#pragma once

#include <string>
#include <vector>

#include "operations/operation.h"

// How the operations are bought over REST, for those who list them.
namespace tollbox::operations {

struct Usage {
  const Operation* operation;
  // Where to POST, the body's schema, and a body that works.
  std::string route;
  json::Value schema;
  json::Value example;
  // The members of the example's reply that show what it is for.
  json::Value excerpt;
};

// One for each operation that has a route, and for each tool.
const std::vector<Usage>& Usages();

}  // namespace tollbox::operations
