#pragma once

#include <string>

#include "libs/json/value.h"

// CSV that a spreadsheet opens safely: text that it would take for a formula gets a leading "'".
namespace tollbox::cli {

// The names of an object's members, and their values. Each is one record, with no line end.
std::string CsvHeading(const json::Object& row);
std::string CsvRecord(const json::Object& row);

}  // namespace tollbox::cli
