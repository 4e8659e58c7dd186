#include "gateway/embedded.h"

#include <utility>

namespace tollbox::gateway {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFiles[] = {
#include "gateway/embedded.inc"
};

}  // namespace

std::optional<std::string_view> Embedded(std::string_view path) {
  for (const auto& [name, text] : kFiles) {
    if (name == path) return text;
  }
  return std::nullopt;
}

}  // namespace tollbox::gateway
