#include <csignal>

#include "common/rpc/time.h"
#include "executor-svc/testing/session_fixture.h"
#include "libs/json/json.h"

namespace tollbox::executor {
namespace {

using namespace sandbox::v1;
using absl::StatusCode;
using test::FailsWith;
using test::Must;
using enum job::v1::Runtime;

class Interactive : public SessionFixture {
 protected:
  struct Cell {
    std::string result() const {
      const json::Array* const results = report["results"].AsArray();
      return results == nullptr || results->empty() ? ""
                                                    : std::string(results->front()["text"].Text());
    }

    Outcome outcome;
    json::Value report;
  };

  absl::Status Control(const std::string& id,
                       const std::function<void(ControlCommandRequest&)>& fill) {
    auto request = Addressed<ControlCommandRequest>();
    request.set_command_id(id);
    fill(request);
    return SyncWait(service_->ControlCommand(request)).status();
  }
  absl::Status Type(const std::string& id, const std::string& text, bool close = false) {
    return Control(id, [&](ControlCommandRequest& request) {
      request.mutable_input()->set_content(text);
      request.mutable_input()->set_close(close);
    });
  }

  static job::v1::Job CellJob(job::v1::Runtime language, const std::string& code,
                              absl::Duration timeout = kPatience) {
    job::v1::Job job = Code(RUNTIME_UNSPECIFIED, code);
    job::v1::Cell& cell = *job.mutable_command()->mutable_cell();
    cell.set_language(language);
    cell.set_context("default");
    *cell.mutable_timeout() = rpc::ToProto(timeout);
    *job.mutable_limits()->mutable_wall_time() = rpc::ToProto(2 * kPatience);
    return job;
  }
  Cell RunCell(job::v1::Runtime language, const std::string& code,
               absl::Duration timeout = kPatience) {
    const Outcome outcome = Await(Must(Begin(CellJob(language, code, timeout))));
    return {outcome, json::Parse(outcome.tool_output_json()).value_or(nullptr)};
  }

  // Connects, sends, and gives all that comes back.
  absl::StatusOr<std::string> Exchange(int port, const std::string& sent,
                                       int64_t max_bytes = 1 << 30) {
    auto request = Addressed<ConnectPortRequest>();
    request.set_port(port);
    request.set_job_id(std::to_string(max_bytes));
    request.set_max_bytes(max_bytes);
    std::string received;
    Scope sending;
    const auto receive = [&](const google::protobuf::Message& message) {
      const auto& piece = static_cast<const ConnectPortResponse&>(message);
      if (piece.connection() != 0) sending.Spawn(Send(piece.connection(), sent));
      received += piece.content();
      return Completed(true);
    };
    const absl::Status ended = SyncWait(service_->ConnectPort(request, {receive}, context_));
    return ended.ok() ? absl::StatusOr<std::string>(received) : ended;
  }
  Task<> Send(uint32_t connection, std::string bytes) {
    auto request = Addressed<SendToPortRequest>();
    request.set_connection(connection);
    request.set_content(std::move(bytes));
    (co_await service_->SendToPort(request, ReaderOf<SendToPortRequest>({}))).IgnoreError();
  }
};

TEST_P(Interactive, InputIsRecordedByItsDigestUntilTheLogHasIt) {
  job::v1::Job job = Shell("cat; exit 3");
  job.mutable_command()->set_interactive(true);
  job.mutable_command()->set_standard_input("first ");
  const std::string id = Must(Begin(job, true));
  EXPECT_OK(Type(id, "second "));
  ASSERT_TRUE(Says(id, "first second "));
  EXPECT_OK(Type(id, "third", /*close=*/true));
  EXPECT_THAT(Type(id, "more"), FailsWith(StatusCode::kInvalidArgument, "This command"));

  const InputRecord input = Must(Poll(ReadRequest(id))).input();
  EXPECT_EQ(input.exit_code(), 3);
  EXPECT_EQ(input.salt().size(), 32);
  EXPECT_EQ(input.digest(), crypto::Sha256({input.salt(), "first second third"}));
  const auto listed =
      Must(SyncWait(service_->ListCommands(Addressed<ListCommandsRequest>()))).commands();
  ASSERT_EQ(listed.size(), 1);
  EXPECT_TRUE(listed[0].interactive());
  EXPECT_EQ(listed[0].exit_code(), 3);

  ASSERT_EQ(Renew().inputs_size(), 1);
  EXPECT_EQ(Renew().inputs(0).digest(), input.digest());
  ForgetInputsRequest logged;
  logged.add_job_ids(id);
  EXPECT_OK(SyncWait(service_->ForgetInputs(logged)));
  EXPECT_EQ(Renew().inputs_size(), 0);

  const std::string cut_short = Must(Begin(job, true));
  const CloseSessionResponse closed = Close();
  ASSERT_EQ(closed.inputs_size(), 1);
  EXPECT_EQ(closed.inputs(0).job_id(), cut_short);
}

TEST_P(Interactive, AnyCommandTakesSignalsButNoInput) {
  const std::string id = Must(Begin(Shell("echo begun; exec sleep 300"), true));
  ASSERT_TRUE(Says(id, "begun"));
  EXPECT_THAT(Type(id, "x"), FailsWith(StatusCode::kInvalidArgument, "takes no input"));
  EXPECT_THAT(Control(id, [](auto& request) { request.mutable_resize(); }),
              FailsWith(StatusCode::kInvalidArgument, "no terminal"));
  EXPECT_OK(Control(id, [](auto& request) { request.set_signal(SIGTERM); }));
  EXPECT_EQ(Await(id).exit_code(), 128 + SIGTERM);
  EXPECT_THAT(Type("absent", "x"), FailsWith(StatusCode::kNotFound, "no command"));
}

TEST_P(Interactive, ATerminalHasASizeAndItsControlKeys) {
  job::v1::Job job = Shell("exec bash --norc");
  job.mutable_command()->mutable_terminal()->set_columns(80);
  job.mutable_command()->mutable_terminal()->set_rows(24);
  *job.mutable_limits()->mutable_wall_time() = rpc::ToProto(absl::Hours(1));
  const std::string id = Must(Begin(job, true));
  EXPECT_OK(Type(id, "echo $TERM $(stty size) >&2\n"));
  ASSERT_TRUE(Says(id, "xterm-256color 24 80\r\n"));

  EXPECT_OK(Control(id, [](ControlCommandRequest& request) {
    request.mutable_resize()->set_columns(100);
    request.mutable_resize()->set_rows(30);
  }));
  EXPECT_OK(Type(id, "stty size; sleep 300\n"));
  ASSERT_TRUE(Says(id, "30 100\r\n"));
  ASSERT_TRUE(ComesTo("300 "));
  EXPECT_OK(Type(id, "\x03"));
  ASSERT_TRUE(ComesTo(""));
  EXPECT_OK(Type(id, "echo status $?; exec cat\n"));
  ASSERT_TRUE(Says(id, "status 130\r\n"));
  EXPECT_OK(Type(id, "", /*close=*/true));
  EXPECT_EQ(Await(id).exit_code(), 0);
}

TEST_P(Interactive, PythonKeepsItsVariablesThroughErrorsAndTimeouts) {
  const Cell first = RunCell(
      RUNTIME_PYTHON, "import sys; x = 6; print('out'); print('err', file=sys.stderr); x * 7");
  EXPECT_EQ(first.outcome.exit_code(), 0);
  EXPECT_EQ(first.outcome.standard_output(), "out\n");
  EXPECT_EQ(first.outcome.standard_error(), "err\n");
  EXPECT_EQ(first.result(), "42");
  const Cell failed = RunCell(RUNTIME_PYTHON, "x / 0");
  EXPECT_EQ(failed.outcome.exit_code(), 1);
  EXPECT_EQ(failed.report["error"]["name"].Text(), "ZeroDivisionError");
  const char* const not_json =
      "display({'text/plain': 'kept', 'application/json': [1e999]}, raw=True)";
  EXPECT_EQ(RunCell(RUNTIME_PYTHON, not_json).result(), "kept");
  EXPECT_EQ(RunCell(RUNTIME_PYTHON, "while True: pass", absl::Seconds(1)).outcome.exit_code(), 124);
  EXPECT_EQ(RunCell(RUNTIME_PYTHON, "import asyncio\nawait asyncio.sleep(0)\n!echo {x}")
                .outcome.standard_output(),
            "6\n");

  EXPECT_EQ(RunCell(RUNTIME_PYTHON, "import os; os._exit(1)").outcome.exit_code(), 125);
  const Cell afresh = RunCell(RUNTIME_PYTHON, "'x' in dir()");
  EXPECT_EQ(afresh.result(), "False");
  EXPECT_EQ(afresh.report["executionCount"].AsInteger(), 1);
}

TEST_P(Interactive, NodeKeepsItsVariablesThroughErrorsAndTimeouts) {
  const Cell first =
      RunCell(RUNTIME_NODE, "let x = 5; console.log('out'); console.error('err'); x");
  EXPECT_EQ(first.outcome.standard_output(), "out\n");
  EXPECT_EQ(first.outcome.standard_error(), "err\n");
  EXPECT_EQ(first.result(), "5");
  EXPECT_EQ(RunCell(RUNTIME_NODE, "let x = await Promise.resolve(6); require('path').sep").result(),
            "'/'");
  EXPECT_EQ(RunCell(RUNTIME_NODE, "null.y").report["error"]["name"].Text(), "TypeError");
  for (const char* endless : {"for (;;);", "await new Promise(() => {})"}) {
    EXPECT_EQ(RunCell(RUNTIME_NODE, endless, absl::Seconds(1)).outcome.exit_code(), 124);
    EXPECT_EQ(RunCell(RUNTIME_NODE, "x * 7").result(), "42");
  }

  const std::string running = Must(Begin(CellJob(RUNTIME_NODE, "console.log('begun'); for (;;);")));
  ASSERT_TRUE(Says(running, "begun"));
  EXPECT_THAT(Begin(CellJob(RUNTIME_NODE, "1")),
              FailsWith(StatusCode::kResourceExhausted, "running a cell"));
  Await(running, /*kill=*/true);
  EXPECT_EQ(RunCell(RUNTIME_NODE, "typeof x").result(), "'undefined'");
}

TEST_P(Interactive, AReservedCellHasItsContextToItself) {
  auto request = Addressed<ReserveSessionRequest>();
  *request.mutable_job() = CellJob(RUNTIME_NODE, "1");
  request.set_reservation_id("first");
  EXPECT_OK(SyncWait(service_->ReserveSession(request)));
  EXPECT_OK(SyncWait(service_->ReserveSession(request)));
  request.set_reservation_id("second");
  EXPECT_THAT(SyncWait(service_->ReserveSession(request)),
              FailsWith(StatusCode::kResourceExhausted, "running a cell"));
  request.mutable_job()->mutable_command()->mutable_cell()->set_context("other");
  EXPECT_OK(SyncWait(service_->ReserveSession(request)));
}

TEST_P(Interactive, APortCarriesBytesBothWaysWithinItsBudget) {
  EXPECT_THAT(Exchange(8000, "\n"), FailsWith(StatusCode::kNotFound, "Nothing listens"));
  const std::string server = Must(Begin(Shell(R"sh(exec python3 -c "
import socketserver
class Shout(socketserver.StreamRequestHandler):
    def handle(self): self.wfile.write(self.rfile.readline().upper())
server = socketserver.TCPServer(('127.0.0.1', 8000), Shout)
print('listening')
server.serve_forever()")sh"),
                                        true));
  ASSERT_TRUE(Says(server, "listening"));
  EXPECT_EQ(Must(Exchange(8000, "hello\n")), "HELLO\n");
  EXPECT_TRUE(Must(Exchange(8000, std::string(3 << 20, 'a') + "\n")) ==
              std::string(3 << 20, 'A') + "\n");

  EXPECT_EQ(Must(Exchange(8000, "1234\n", /*max_bytes=*/15)), "1234\n");
  EXPECT_THAT(Exchange(8000, "1234\n", 15),
              FailsWith(StatusCode::kResourceExhausted, "carried all"));
}

FOR_LAUNCHERS(Interactive, LauncherKind::kNamespaces, GvisorKind());

}  // namespace
}  // namespace tollbox::executor
