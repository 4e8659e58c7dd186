#include "executor-svc/tools/pure.h"
#include "libs/json/json.h"

namespace tollbox::executor::tools {

Output JsonParse(const json::Value& arguments) { return json::Parse(arguments["json"].Text()); }

}  // namespace tollbox::executor::tools
