#include "gateway/request/request.h"

#include "gateway/pipeline/lease.h"

namespace tollbox::gateway {

void Reply::MarkDelivered() const {
  if (lease) lease->MarkDelivered();
}

std::string_view FindHeader(const Headers& headers, std::string_view name) {
  const auto header = std::ranges::find(headers, name, &Headers::value_type::first);
  return header == headers.end() ? std::string_view() : header->second;
}

}  // namespace tollbox::gateway
