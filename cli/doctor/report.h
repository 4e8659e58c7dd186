#pragma once

#include <string>
#include <vector>

#include "libs/json/value.h"

namespace tollbox::cli::doctor {

// What the checks found, in order. Nothing is amiss without its cure.
class Report {
 public:
  void Pass(std::string_view check, std::string_view detail);
  // Tollbox works, but less well than it could.
  void Warn(std::string_view check, std::string_view detail, std::string_view cure);
  void Fail(std::string_view check, std::string_view detail, std::string_view cure);

  int failures() const;
  json::Value ToJson() const;
  std::string ToText() const;

 private:
  struct Finding {
    std::string check, status, detail, cure;
  };

  std::vector<Finding> findings_;
};

}  // namespace tollbox::cli::doctor
