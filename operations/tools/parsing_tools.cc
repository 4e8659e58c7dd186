#include "operations/tools/tool.h"
#include "operations/tools/tools.h"

namespace tollbox::operations {

Operation JsonParse() {
  return Tool("json_parse",
              "Parses strict JSON text and gives its value. A failure names the line and column.",
              R"({
    "type": "object",
    "required": ["json"],
    "properties": {"json": {"type": "string", "description": "The text to parse."}}
  })",
              R"({"json": "{\"id\": 12345678901234567890}"})");
}

Operation MathCompute() {
  return Tool(
      "math_compute",
      "Evaluates arithmetic and gives decimal text: exact where it can be, and otherwise "
      "to 30 significant digits.",
      R"json({
    "type": "object",
    "required": ["expression"],
    "properties": {
      "expression": {
        "type": "string",
        "description": "Has + - * / % ^ ! and parentheses, pi, e, and functions such as sqrt, round, min, max, ln, log10 and sin (in radians)."
      },
      "variables": {
        "type": "object",
        "additionalProperties": {"type": ["number", "string"]},
        "description": "Values for names in the expression: numbers, or decimal text."
      }
    }
  })json",
      R"json({"expression": "round(price * 1.05^10, 2)", "variables": {"price": 19.99}})json");
}

Operation TimestampParse() {
  return Tool("timestamp_parse",
              "Reads a date and time, and gives {iso, unix, unixMs}. It fails on one that is "
              "ambiguous, such as 03/04/2026, and does not guess.",
              R"({
    "type": "object",
    "required": ["input"],
    "properties": {
      "input": {
        "type": ["string", "number"],
        "description": "ISO 8601, an HTTP, mail or log date, a date in English, or epoch seconds or milliseconds."
      },
      "timezone": {
        "type": "string",
        "default": "UTC",
        "description": "For input that names none: such as Europe/Paris or +05:30. The output then has `local` too."
      },
      "format": {
        "type": "string",
        "description": "The input's layout, as %d/%m/%Y or DD/MM/YYYY; or unix, or unix_ms."
      }
    }
  })",
              R"({"input": "March 4, 2026 9:30 pm", "timezone": "America/New_York"})");
}

}  // namespace tollbox::operations
