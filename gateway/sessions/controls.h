#pragma once

#include <absl/status/status.h>

#include <string>

#include "libs/json/value.h"
#include "tollbox/sandbox/v1/sandbox.pb.h"

namespace tollbox::gateway {

// Something that can be done to a command that runs, as every door takes it.
struct Control {
  std::string name;
  std::string description;
  json::Value schema;
  json::Value example;
  // Is only given arguments that fit the schema.
  absl::Status (*read)(const json::Value& arguments, sandbox::v1::ControlCommandRequest& request);
};

const Control& InputControl();
const Control& SignalControl();
const Control& ResizeControl();

}  // namespace tollbox::gateway
