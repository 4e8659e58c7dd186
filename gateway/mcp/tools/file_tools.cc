#include <absl/strings/escaping.h>

#include "gateway/mcp/tools/shorten.h"
#include "gateway/mcp/tools/tools.h"
#include "gateway/sessions/views.h"
#include "libs/text/text.h"
#include "operations/sandbox/arguments.h"
#include "operations/schema.h"
#include "operations/sessions/sessions.h"

namespace tollbox::gateway::mcp {
namespace {

using json::Object;
using json::Value;
using namespace sandbox::v1;

// The most that models' providers take, once it is in base64.
constexpr int64_t kMaxImageBytes = (5 << 20) / 4 * 3;
// Escapes can make text six times as long, and a result holds it twice, as values and as JSON.
constexpr int64_t kCopiesOfFile = 28;

constexpr std::string_view kWriteSchema = R"({
  "type": "object",
  "required": ["path"],
  "properties": {
    "path": {"type": "string", "description": "Relative to /workspace."},
    "content": {"type": "string", "description": "Text, unless encoding is base64."},
    "encoding": {"type": "string", "enum": ["utf-8", "base64"], "default": "utf-8"},
    "contentBase64": {"type": "string", "description": "Any bytes, in place of content."},
    "append": {"type": "boolean", "default": false, "description": "Add to the file's end."}
  }
})";

constexpr std::string_view kReadSchema = R"({
  "type": "object",
  "required": ["path"],
  "properties": {
    "path": {"type": "string", "description": "Relative to /workspace, which is \".\"."},
    "offset": {"type": "integer", "minimum": 0, "description": "In bytes, such as a nextOffset."},
    "length": {"type": "integer", "minimum": 4, "maximum": 4194304, "default": 16384},
    "encoding": {"type": "string", "enum": ["utf-8", "base64"], "description": "By default, as fits."}
  }
})";

absl::StatusOr<std::string> ContentOf(const Value& arguments) {
  const std::string* content = arguments["content"].AsString();
  const std::string* encoded = arguments["contentBase64"].AsString();
  if ((content == nullptr) == (encoded == nullptr)) {
    return operations::Wrong("Send either content or contentBase64.");
  }
  if (encoded != nullptr) return operations::DecodeBase64("contentBase64", *encoded);
  if (arguments["encoding"] == "base64") return operations::DecodeBase64("content", *content);
  return *content;
}

Task<Answer<Result>> WriteFile(Sessions& sessions, ToolCall call) {
  absl::StatusOr<std::string> content = ContentOf(call.arguments);
  if (!content.ok())
    co_return Refuse(ProblemKind::kInvalid, "invalid_request", content.status().message());
  Upload upload{.path = std::string(call.arguments["path"].Text()),
                .append = call.arguments["append"] == true,
                .content = *std::move(content)};
  Answer<int64_t> size = co_await sessions.WriteFile(AccessOf(call), std::move(upload));
  CO_RETURN_IF_REFUSED(size);
  co_return Result{.fields = Object{{"path", call.arguments["path"]}, {"bytes", *size}}};
}

// A piece of a file: as text if it is that, and then it ends between characters.
Result PieceOf(const Value& arguments, const ReadFileResponse& read) {
  const int64_t offset = arguments["offset"].AsInteger().value_or(0);
  const int64_t size = read.entry().size();
  std::string_view piece = read.content();
  const std::string_view as_text =
      offset + std::ssize(piece) < size ? text::DropCutCharacter(piece) : piece;
  const bool is_text = arguments["encoding"].IsNull()
                           ? text::IsValidUtf8(as_text) && !as_text.contains('\0')
                           : arguments["encoding"] == "utf-8";
  Result result{.fields = Object{{"path", arguments["path"]}, {"bytes", size}}, .sized = true};
  if (is_text) {
    piece = as_text;
    result.fields.Set("content", text::ToValidUtf8(piece));
  } else {
    result.fields.Set("contentBase64", absl::Base64Escape(piece));
  }
  if (const int64_t next = offset + std::ssize(piece); next < size) {
    result.fields.Set("nextOffset", next);
    result.Say("This is only a part of the file. For more, give nextOffset as offset.");
  }
  return result;
}

Task<Answer<Result>> ReadFile(Sessions& sessions, ToolCall call) {
  const SessionAccess access = AccessOf(call);
  const Value& arguments = call.arguments;
  ReadFileRequest request;
  request.set_path(arguments["path"].Text());
  request.set_offset(arguments["offset"].AsInteger().value_or(0));
  request.set_length(arguments["length"].AsInteger().value_or(2 * kShownBytes));
  auto read = co_await sessions.ReadFile(access, request, kCopiesOfFile);
  CO_RETURN_IF_REFUSED(read);
  if (read->entry().type() == ENTRY_TYPE_FOLDER) {
    co_return Result{.fields = ViewOf(request.path(), *read)};
  }
  const std::optional<std::string_view> image_type = ImageType(read->content());
  if (!image_type || request.offset() > 0 || !arguments["encoding"].IsNull()) {
    co_return PieceOf(arguments, *read);
  }

  const int64_t size = read->entry().size();
  if (size > kMaxImageBytes) {
    co_return Refuse(ProblemKind::kTooLarge, "too_large",
                     "This picture is over 3.75 MiB, which is too large to show. Make a smaller "
                     "one, or set encoding to base64 for its bytes.");
  }
  if (size > std::ssize(read->content())) {
    request.set_length(size);
    read = co_await sessions.ReadFile(access, request, kCopiesOfFile);
    CO_RETURN_IF_REFUSED(read);
  }
  Result result{.fields =
                    Object{{"path", request.path()}, {"bytes", size}, {"mimeType", *image_type}}};
  result.ShowImage(read->content());
  co_return result;
}

}  // namespace

Tool WriteFileTool(Sessions& sessions) {
  const operations::Operation& write = operations::SandboxWriteFile();
  return {
      .name = write.name,
      .operation = write.name,
      .input_schema = WithSessionProperties(operations::Literal(kWriteSchema)),
      .gives = {"path", "bytes"},
      .annotations = {{"openWorldHint", false}},
      .describe =
          [&write](const Listing&) {
            return Describe(write.description, "free", "16 MiB in one call; append for more",
                            Object{{"path", "data.csv"}, {"content", "day,sales\n1,20\n"}});
          },
      .run = std::bind_front(WriteFile, std::ref(sessions)),
  };
}

Tool ReadFileTool(Sessions& sessions) {
  const operations::Operation& read = operations::SandboxReadFile();
  return {
      .name = read.name,
      .operation = read.name,
      .input_schema = WithSessionProperties(operations::Literal(kReadSchema)),
      .gives = {"path"},
      .annotations = {{"readOnlyHint", true}, {"openWorldHint", false}},
      .describe =
          [&read](const Listing&) {
            return Describe(read.description + " A PNG, JPEG, GIF or WebP is shown as a picture.",
                            "free", "16 KiB at a time, or up to 4 MiB with length", read.example);
          },
      .run = std::bind_front(ReadFile, std::ref(sessions)),
  };
}

}  // namespace tollbox::gateway::mcp
