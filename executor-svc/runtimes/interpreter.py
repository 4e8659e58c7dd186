"""Runs one cell after another in IPython's shell. guest/helpers/cell.h has the protocol.

The arguments are the name to listen under, how many bytes a cell's results may hold, and the text
of interpreter_charts.py.
"""

import base64
import contextlib
import functools
import json
import os
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

NAME, MAX_RESULT_BYTES, CHARTS = sys.argv[1], int(sys.argv[2]), sys.argv[3]
FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "image/svg+xml": "svg",
    "application/json": "json",
    "text/latex": "latex",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
    "data": "data",
    "chart": "chart",
}
# A table with more cells would not fit among the results as data.
MAX_TABLE_CELLS = 200_000
MAX_ERROR_CHARACTERS = 16_000


def is_json(value: object) -> bool:
    """One NaN would make the whole report unreadable."""
    try:
        json.dumps(value, allow_nan=False, default=str)
    except (TypeError, ValueError):
        return False
    return True


@functools.cache
def chart_describer() -> Callable[[object], object]:
    module: dict[str, Any] = {}
    exec(CHARTS, module)
    return module["describe"]  # type: ignore[no-any-return]


def as_data(shown: Any) -> dict[str, object]:  # noqa: ANN401
    """A table's columns, or a figure's chart. What cannot be described is still shown."""
    pandas, figure = sys.modules.get("pandas"), sys.modules.get("matplotlib.figure")
    with contextlib.suppress(Exception):
        if pandas and isinstance(shown, pandas.DataFrame) and shown.size <= MAX_TABLE_CELLS:
            table = json.loads(shown.to_json(orient="split", date_format="iso"))
            columns = enumerate(table["columns"])
            return {"data": {str(name): [row[i] for row in table["data"]] for i, name in columns}}
        if figure and isinstance(shown, figure.Figure):
            return {"chart": chart_describer()(shown)}
    return {}


class Report:
    """What one cell has shown, and what it raised."""

    def __init__(self) -> None:
        self.results: list[dict[str, Any]] = []
        self.main: int | None = None
        self.error: dict[str, str] | None = None
        self.room = MAX_RESULT_BYTES

    def show(self, data: dict[str, Any], is_main: bool) -> None:
        result = {
            FORMATS[kind]: base64.b64encode(value).decode() if isinstance(value, bytes) else value
            for kind, value in data.items()
            if kind in FORMATS and is_json(value)
        }
        size = len(json.dumps(result, default=str))
        if size > self.room:
            result = {kind: it for kind, it in result.items() if kind not in ("data", "chart")}
            size = len(json.dumps(result, default=str))
        if size > self.room:
            result = {"text": f"[A result of {size} bytes did not fit. Write it to a file.]"}
            size = len(json.dumps(result))
        if result and size <= self.room:
            self.main = len(self.results) if is_main else self.main
            self.results.append(result)
            self.room -= size + 2

    def fail(self, kind: type, error: BaseException, traceback: list[str]) -> None:
        self.error = {
            "name": kind.__name__,
            "value": str(error)[:MAX_ERROR_CHARACTERS],
            "traceback": "\n".join(traceback)[-MAX_ERROR_CHARACTERS:],
        }


class Interpreter:
    def __init__(self) -> None:
        # Here, so that the socket listens meanwhile.
        from IPython.core.interactiveshell import InteractiveShell  # type: ignore[import-not-found]
        from traitlets.config import Config  # type: ignore[import-not-found]

        self.report = Report()
        self.describes = False
        config = Config({"HistoryManager": {"enabled": False}})
        shell: Any = InteractiveShell.instance(
            config=config, colors="nocolor", ipython_dir="/tmp/.cache/ipython"
        )
        shell.enable_gui = lambda *_: None
        shell.system = shell.system_raw
        shell.displayhook.write_output_prompt = lambda: None
        shell.displayhook.write_format_data = lambda data, *_: self.report.show(data, True)
        shell.display_pub.publish = lambda data, *_, **__: self.report.show(data, False)
        self.usual_format = shell.display_formatter.format
        shell.display_formatter.format = self.format
        shell._showtraceback = lambda *failure: self.report.fail(*failure)
        self.shell = shell

    def format(self, shown: object, *options: object, **named: object) -> tuple[Any, Any]:
        data, metadata = self.usual_format(shown, *options, **named)
        return (data | as_data(shown) if data and self.describes else data), metadata

    def run(self, code: str, describes: bool) -> dict[str, Any]:
        self.report = report = Report()
        self.describes = describes
        count = self.shell.execution_count
        error: BaseException | None
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            ran = self.shell.run_cell(code, store_history=True)
            signal.signal(signal.SIGINT, ignore)
            error = ran.error_before_exec or ran.error_in_exec
        except KeyboardInterrupt as interrupt:
            signal.signal(signal.SIGINT, ignore)
            error = interrupt
        if error is None:
            report.error = None
        elif report.error is None:
            report.fail(type(error), error, [])
        return {
            "results": report.results,
            "mainResult": report.main,
            "error": report.error,
            "executionCount": count,
        }


def ignore(*_: object) -> None:
    """Unlike SIG_IGN, this is not inherited by the programs that a thread starts."""


def write_to(descriptor: int, path: str) -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError):
            if stream:
                stream.flush()
    opened = os.open(path, os.O_WRONLY)
    os.dup2(opened, descriptor)
    os.close(opened)


@contextlib.contextmanager
def streams_of(process: int) -> Iterator[None]:
    try:
        for descriptor in (1, 2):
            write_to(descriptor, f"/proc/{process}/fd/{descriptor}")
        yield
    finally:
        for descriptor in (1, 2):
            write_to(descriptor, os.devnull)


@contextlib.contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def serve(interpreter: Interpreter, connection: socket.socket) -> None:
    with connection.makefile("rb") as received:
        client, options = int(received.readline()), json.loads(received.readline())
        code = received.read().decode()
    own_id = os.getpid()
    with streams_of(client), variables_set(options["env"]):
        connection.sendall(b"%d\n" % own_id)
        report = interpreter.run(code, options["describe"])
    # A cell that forks comes back here twice.
    if os.getpid() != own_id:
        os._exit(0)
    with open(f"/proc/{client}/fd/3", "w") as results:
        json.dump(report, results, default=str)
    connection.sendall(b"1\n" if report["error"] else b"0\n")


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{NAME}".ljust(108, "\0"))
    listener.listen()
    signal.signal(signal.SIGINT, ignore)
    sys.argv = [""]
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    interpreter = Interpreter()
    # Only now, so that no file in the workspace is taken for one of IPython's modules.
    sys.path.insert(0, "")
    while True:
        connection, _ = listener.accept()
        # Its client was killed.
        with connection, contextlib.suppress(OSError, ValueError):
            serve(interpreter, connection)


main()
