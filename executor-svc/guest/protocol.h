#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the executor and a sandbox's init say to each other. Both link this, so it uses only the
// standard library.
//
// A frame is a type (1 byte), an id (4), the payload's length (4) and the payload. Integers are
// little-endian. The executor chooses ids, and each answer repeats the id of its request.
namespace tollbox::executor::guest {

// The init's end of the stream socket.
inline constexpr int kControlDescriptor = 3;
// With network, a second socket. For each byte that the init writes there, the executor answers
// with a byte that carries a new connection to its proxy.
inline constexpr int kProxyDescriptor = 6;
// The port on the sandbox's loopback that leads to the proxy.
inline constexpr uint16_t kProxyPort = 3128;
// How the proxy's refusals start. The init copies the rest of the line to standard error, since
// few clients show it.
inline constexpr std::string_view kRefusal = "HTTP/1.1 403 tollbox: ";
// The init's arguments. Any other is a port to forward to the same port on the host's loopback.
inline constexpr std::string_view kNetworkFlag = "--network";
inline constexpr std::string_view kGvisorFlag = "--gvisor";
// Before a program and its arguments: not to be an init, but to start gVisor. See init/enclose.h.
inline constexpr std::string_view kEncloseFlag = "--enclose";
// Where a sandbox finds the init's program. With one of these flags it is a helper, which runs as a
// command would. See helpers/.
inline constexpr const char* kInitProgram = "/init";
inline constexpr std::string_view kSurveyFlag = "--survey", kPackFlag = "--pack",
                                  kUnpackFlag = "--unpack", kCellFlag = "--cell",
                                  kWatchFlag = "--watch", kWatchTreeFlag = "--watch-tree";

inline constexpr const char* kWorkspace = "/workspace";
inline constexpr const char* kHome = "/home/user";
// Where a job may write, where files may be read and written from outside, and what is saved.
inline constexpr const char* kScratchFolders[] = {kWorkspace, kHome, "/tmp", "/dev/shm"};
inline constexpr const char* kFileFolders[] = {kWorkspace, kHome, "/tmp"};
inline constexpr const char* kSavedFolders[] = {kHome, kWorkspace};
// How the name of a file that is still arriving starts.
inline constexpr std::string_view kUploadPrefix = ".tollbox-upload-";

inline constexpr size_t kMaxPayloadBytes = 2 << 20;
// Streams travel in pieces no larger than the first, and files than the second. The init holds a
// piece at a time, within the sandbox's memory limit.
inline constexpr size_t kChunkBytes = 64 << 10;
inline constexpr size_t kFilePieceBytes = 256 << 10;
// The most entries of one folder that are listed.
inline constexpr size_t kMaxListed = 2000;
// How long a command has to clean up after kTerminate.
inline constexpr int kGraceMs = 2000;
// The id with which kKill means every process but the init.
inline constexpr uint32_t kEverything = 0;

enum class Type : uint8_t {
  // To the init, about the command with the frame's id. Only the first is answered.
  kStart = 1,  // A Start. Gives kFailed, or kStarted, then output and kExited.
  kStdin,      // Bytes, which kStdinTaken acknowledges. An empty payload closes the stream.
  kTerminate,  // SIGTERM for all that it started, and SIGKILL for what outlives kGraceMs.
  kKill,       // Kills its process group, or all that a kept one started.
  kSignal,     // A number, for the group of a kept one's first process.
  kResize,     // A TerminalSize.
  kCredit,     // A number: how far a paced one's standard output, or all of a kept one's, may get.
  // To the init, about the whole sandbox. No answer.
  kCull,      // If tasks are scarce, kills the kept command that has the most.
  kSuspend,   // Stops every process that there is now.
  kContinue,  // Undoes that.
  // To the init. Each gives kDone or kFailed, and those from kPut on take a FileRequest.
  kHasProcesses,  // kDone has a byte if there is any but the init.
  kCheckFolder,   // A path: whether a command could start there.
  kPut,           // Writes the bytes at the offset, to the staged file if there is one.
  kGet,           // kDone has the bytes, fewer at the end.
  kList,          // kDone has a Listing, of the names that sort after the bytes.
  kStat,          // kDone has a Listing with no children. A link is not followed.
  kMakeFolder,    // And the folders above it. EEXIST: it is a folder already.
  kMove,          // To the path in the bytes.
  kReplace,       // Moves the staged file to the path. kDone has the path's size.
  kAppend,        // The same, but adds it to what the path holds.
  kRemove,        // The staged file if there is one, or else the path and all below it.
  // From the init.
  kReady,  // Sent once, first.
  kDone,
  kFailed,   // An errno, in decimal.
  kStarted,  // Sent before the command's first instruction, so it cannot be suppressed.
  kStdinTaken,
  kStdout,   // Bytes.
  kStderr,   // Bytes.
  kResults,  // Bytes.
  kExited,   // An Exited. It follows all that the command's first process wrote.
  kIdle,  // It has had no other process for a moment. Its id counts the frames that it has taken.
};

struct Frame {
  bool operator==(const Frame&) const = default;

  Type type;
  uint32_t id = 0;
  std::string payload;
};

// REQUIRES: the payload is at most kMaxPayloadBytes.
std::string Encode(const Frame& frame);
// What comes before the payload, for a sender that need not copy that.
std::string EncodeHeader(Type type, uint32_t id, size_t payload_bytes);

// Cuts a byte stream into frames. Any input is safe.
class Decoder {
 public:
  void Feed(std::string_view bytes);
  // Gives nothing if more bytes are needed, or if the stream is broken.
  std::optional<Frame> Next();
  // Whether a header had an unknown type or too great a length. There is no way to recover.
  bool broken() const { return broken_; }

 private:
  std::string buffer_;
  size_t consumed_ = 0;
  bool broken_ = false;
};

// A list of byte strings, each after its length.
std::string Pack(std::initializer_list<std::string_view> fields);
std::optional<std::vector<std::string>> Unpack(std::string_view payload);
// Decimal digits, and nothing else.
std::optional<uint32_t> ParseNumber(std::string_view text);
std::optional<uint64_t> ParseSize(std::string_view text);

struct TerminalSize {
  bool operator==(const TerminalSize&) const = default;
  std::string Encode() const;
  static std::optional<TerminalSize> Decode(std::string_view payload);

  uint16_t columns = 0;
  uint16_t rows = 0;
};

struct Start {
  bool operator==(const Start&) const = default;
  std::string Encode() const;
  static std::optional<Start> Decode(std::string_view payload);
  // A program of our own, whose input travels in pieces as large as a file's.
  bool is_helper() const { return paced && port == 0; }

  // Not empty, unless there is a port. The program is looked up on the environment's PATH.
  std::vector<std::string> argv;
  // Each is "NAME=value".
  std::vector<std::string> environment;
  // A relative path starts from the workspace.
  std::string folder;
  // RLIMIT_NPROC, which counts threads, and the init too.
  uint32_t max_tasks = 0;
  // It shares its sandbox, so the init keeps track of all that it starts, at the cost of one task.
  // If it is killed, kExited waits until they are gone.
  bool kept = false;
  // It is our own, and shares its sandbox too. Its standard output moves only as kCredit allows.
  bool paced = false;
  // Its three streams are a terminal of this size.
  std::optional<TerminalSize> terminal;
  // What it writes to descriptor 3 comes as kResults.
  bool has_results = false;
  // In place of a program, its input and output are a connection to this port on the loopback.
  uint16_t port = 0;
};

struct FileRequest {
  bool operator==(const FileRequest&) const = default;
  std::string Encode() const;
  static std::optional<FileRequest> Decode(std::string_view payload);

  // Relative to the workspace, or absolute.
  std::string path;
  // A name at the top of whichever of kFileFolders the path leads into.
  std::string staged;
  uint64_t offset = 0;
  uint32_t length = 0;
  std::optional<uint32_t> mode;
  std::string bytes;
};

struct Exited {
  bool operator==(const Exited&) const = default;
  std::string Encode() const;
  static std::optional<Exited> Decode(std::string_view payload);

  // From 0 to 255, and 128 + N after signal N.
  uint32_t code = 0;
  // Whether a scratch folder had no room left.
  bool disk_full = false;
  // Whether an init that counts tasks stopped the command for having too many.
  bool out_of_tasks = false;
};

struct Entry {
  bool operator==(const Entry&) const = default;

  std::string name;
  // With its type.
  uint32_t mode = 0;
  uint64_t size = 0;
  // Since the Unix epoch.
  uint64_t modified_ms = 0;
  std::string link_target = {};
};

struct Listing {
  bool operator==(const Listing&) const = default;
  std::string Encode() const;
  static std::optional<Listing> Decode(std::string_view payload);

  // What the path names, with no name.
  Entry entry;
  // For a folder, in order of name. One more than kMaxListed means that some are left out.
  std::vector<Entry> children;
};

}  // namespace tollbox::executor::guest
