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
    "path": {"type": "string", "description": "Relative to /workspace, or in ~ or /tmp."},
    "mode": {"type": "string", "description": "In octal, such as 755."},
    "content": {"type": "string", "minLength": 0, "description": "Text, unless encoding is base64."},
    "encoding": {"type": "string", "enum": ["utf-8", "base64"], "default": "utf-8"},
    "contentBase64": {"type": "string", "minLength": 0, "description": "Any bytes, in place of content."},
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
  // Some clients fill in every member, and leave empty those that they do not mean.
  if (content != nullptr && encoded != nullptr && encoded->empty()) encoded = nullptr;
  if (content != nullptr && encoded != nullptr && content->empty()) content = nullptr;
  if ((content == nullptr) == (encoded == nullptr)) {
    return operations::Wrong("Send either content or contentBase64.");
  }
  if (encoded != nullptr) return operations::DecodeBase64("contentBase64", *encoded);
  if (arguments["encoding"] == "base64") return operations::DecodeBase64("content", *content);
  return *content;
}

Sessions::View WriteFile(Sessions& sessions, SessionAccess access, Value arguments) {
  absl::StatusOr<std::string> content = ContentOf(arguments);
  if (!content.ok())
    co_return Refuse(ProblemKind::kInvalid, "invalid_request", content.status().message());
  Upload upload{.path = std::string(arguments["path"].Text()),
                .append = arguments["append"] == true,
                .mode = std::string(arguments["mode"].Text()),
                .content = *std::move(content)};
  Answer<Value> view = co_await sessions.WriteFile(std::move(access), std::move(upload));
  if (view) view->Set("path", arguments["path"]);
  co_return view;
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
  auto file = co_await sessions.ReadFile(access, request, kCopiesOfFile);
  CO_RETURN_IF_REFUSED(file);
  const auto noted = [&](Result result) {
    result.fields = NoteResume(file->session, std::move(result.fields));
    return result;
  };
  if (file->read.entry().type() == ENTRY_TYPE_FOLDER) {
    co_return noted({.fields = ViewOf(request.path(), file->read)});
  }
  const std::optional<std::string_view> image_type = ImageType(file->read.content());
  if (!image_type || request.offset() > 0 || !arguments["encoding"].IsNull()) {
    co_return noted(PieceOf(arguments, file->read));
  }

  const int64_t size = file->read.entry().size();
  if (size > kMaxImageBytes) {
    co_return Refuse(ProblemKind::kTooLarge, "too_large",
                     "This picture is over 3.75 MiB, which is too large to show. Make a smaller "
                     "one, or set encoding to base64 for its bytes.");
  }
  if (size > std::ssize(file->read.content())) {
    request.set_length(size);
    file = co_await sessions.ReadFile(access, request, kCopiesOfFile);
    CO_RETURN_IF_REFUSED(file);
  }
  Result result{.fields =
                    Object{{"path", request.path()}, {"bytes", size}, {"mimeType", *image_type}}};
  result.ShowImage(file->read.content());
  co_return noted(std::move(result));
}

Tool WriteFileTool(Sessions& sessions) {
  const operations::Operation& write = operations::SandboxWriteFile();
  return FreeToolOf({.name = write.name,
                     .operation = write.name,
                     .purpose = write.description,
                     .limits = "16 MiB in one call; append for more",
                     .schema = operations::Literal(kWriteSchema),
                     .example = Object{{"path", "data.csv"}, {"content", "day,sales\n1,20\n"}},
                     .gives = {"path", "bytes"},
                     .annotations = {{"openWorldHint", false}},
                     .run = std::bind_front(WriteFile, std::ref(sessions))});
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

Tool RemoveFileTool(Sessions& sessions) {
  return FreeToolOf(
      {.name = "sandbox_remove_file",
       .operation = operations::SandboxWriteFile().name,
       .purpose = "Removes a file, a link or a whole folder in a session.",
       .limits = "only in /workspace, ~ and /tmp",
       .schema = operations::Literal(
           R"({"type": "object", "required": ["path"], "properties": {"path": {"type": "string"}}})"),
       .example = Object{{"path", "build"}},
       .gives = {"path"},
       .annotations = {{"openWorldHint", false}},
       .run = [&sessions](SessionAccess access, const Value& arguments) {
         return sessions.RemoveFile(std::move(access), std::string(arguments["path"].Text()));
       }});
}

}  // namespace

std::vector<Tool> FileTools(Sessions& sessions) {
  return {WriteFileTool(sessions), ReadFileTool(sessions), RemoveFileTool(sessions)};
}

}  // namespace tollbox::gateway::mcp
