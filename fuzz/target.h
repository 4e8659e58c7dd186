#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tollbox::fuzz {

// Each program defines this. It must give the same answer each time, and crash on a broken rule.
void Try(std::string_view input);

}  // namespace tollbox::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers): one file of each program includes this.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tollbox::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
