#include "operations/catalog/envelope.h"

#include "operations/catalog/catalog.h"

namespace tollbox::operations {

json::Value WithoutEnvelope(std::string_view operation, json::Value reply) {
  for (const std::string_view field : kEnvelopeFields) reply.Erase(field);
  if (const absl::StatusOr<const Operation*> entry = FindAny(operation); entry.ok()) {
    for (const std::string& field : (*entry)->extra_envelope_fields) reply.Erase(field);
  }
  return reply;
}

}  // namespace tollbox::operations
