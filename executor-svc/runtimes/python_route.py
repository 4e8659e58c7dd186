"""Runs one job of the Python route, inside its sandbox.

What the executor and this script say to each other, in order:

    standard output   "ready\\n", once the modules are loaded
    standard input    a line with the code, as a JSON string
    standard error    a line of JSON: {"accepted": true}, or {"error_type", "error"} and no more
    standard input    input_data as JSON, and then its end, which lets the code start
    standard output   what the code prints
    standard error    lines of JSON: {"line"} now and then, and {"finished", "result"} or {"error"}

The executor has read the verdict before the code starts, so the code cannot change it.

With an argument, the path of tollbox-zygote.so, it loads once and is forked for each job.
"""

import ast
import base64
import collections
import datetime
import decimal
import functools
import hashlib
import io
import itertools
import json
import math
import os
import random
import re
import signal
import statistics
import sys
import traceback
from collections.abc import Iterable, Mapping
from types import CodeType, FrameType
from typing import NoReturn

type Json = bool | int | float | str | list[Json] | dict[str, Json] | None

PRELOADED = {
    module.__name__: module
    for module in (
        *(math, json, re, statistics, itertools, functools),
        *(collections, decimal, datetime, random, hashlib, base64),
    )
}
FORBIDDEN_NAMES = {"open", "eval", "exec", "os", "sys"}
FILENAME = "<python_code>"
MAX_RESULT_BYTES = 1 << 20
MAX_RESULT_DEPTH = 64
MAX_ERROR_CHARACTERS = 2000
NOTE_EVERY_SECONDS = 0.5


class RejectedError(Exception):
    """The code is not to be run. The arguments are the error's type and its message."""


class PromptOutput(io.TextIOWrapper):
    """Holds nothing back, so that code which is stopped keeps what it has printed."""

    def write(self, text: str) -> int:
        count = super().write(text)
        self.flush()
        return count


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def objection_to(node: ast.AST) -> str | None:
    """The filter. It is a courtesy: the sandbox is the boundary."""
    match node:
        case ast.Import() | ast.ImportFrom():
            return f"import is not allowed. These are loaded already: {', '.join(PRELOADED)}"
        case ast.ClassDef():
            return "A class definition is not allowed. Use a dict or collections.namedtuple"
        case ast.Name(id=name) if name in FORBIDDEN_NAMES or (
            is_dunder(name) and name != "__name__"
        ):
            return f"The name {name} is not allowed"
        case ast.Attribute(attr=name) if is_dunder(name):
            return f"The attribute {name} is not allowed"
        case ast.MatchClass(kwd_attrs=names) if any(map(is_dunder, names)):
            return "A pattern on a dunder attribute is not allowed"
    return None


def located(message: str, line: int | None) -> str:
    return message[:MAX_ERROR_CHARACTERS] + (f" (line {line})" if line else "")


def check(source: str) -> CodeType:
    """Compiles the source, and runs none of it."""
    try:
        tree = ast.parse(source, FILENAME)
        code = compile(source, FILENAME, "exec", dont_inherit=True)
    except SyntaxError as error:
        message = located(f"{type(error).__name__}: {error.msg}", error.lineno)
        raise RejectedError("syntax_error", message) from None
    except (RecursionError, MemoryError):
        raise RejectedError("syntax_error", "SyntaxError: the code is nested too deeply") from None
    objections = [
        (getattr(node, "lineno", 0), why) for node in ast.walk(tree) if (why := objection_to(node))
    ]
    if objections:
        line, why = min(objections)
        raise RejectedError("security_error", located(why, line))
    return code


def bytes_to_text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return base64.b64encode(data).decode()


def in_order(items: Iterable[object]) -> list[object]:
    try:
        return sorted(items)  # type: ignore[type-var]
    except TypeError:
        return sorted(items, key=repr)


def to_key(key: object, depth: int) -> str:
    converted = to_json(key, depth)
    return converted if isinstance(converted, str) else json.dumps(converted, ensure_ascii=False)


def to_json(value: object, depth: int = 0) -> Json:
    if depth > MAX_RESULT_DEPTH:
        raise ValueError(f"result holds itself, or is nested over {MAX_RESULT_DEPTH} levels deep")
    match value:
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case str() if not value.isascii():
            # Joins pairs of surrogates, and replaces lone ones.
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case None | bool() | int() | float() | str():
            return value
        case bytes() | bytearray() | memoryview():
            return bytes_to_text(bytes(value))
        case datetime.date() | datetime.time():
            return value.isoformat()
        case datetime.timedelta():
            return value.total_seconds()
        case Mapping():
            return {to_key(k, depth + 1): to_json(v, depth + 1) for k, v in value.items()}
        case set() | frozenset():
            return to_json(in_order(value), depth)
        case Iterable():
            # Each item takes two bytes at least, so this much of an endless one is too large.
            return [to_json(item, depth + 1) for item in itertools.islice(value, MAX_RESULT_BYTES)]
    return to_json(str(value), depth)


def encode(report: Json) -> bytes:
    return json.dumps(report, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def line_in_code(frames: Iterable[tuple[FrameType, int | None]]) -> int | None:
    """The first line of the caller's code among these frames."""
    return next((n for frame, n in frames if n and frame.f_code.co_filename == FILENAME), None)


def describe(error: BaseException) -> str:
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return located(message, line_in_code(reversed(list(traceback.walk_tb(error.__traceback__)))))


def run(code: CodeType, input_json: bytes) -> bytes:
    """Gives the last report."""
    variables: dict[str, object] = {"__name__": "__main__", **PRELOADED}
    try:
        variables["input_data"] = json.loads(input_json)
        try:
            exec(code, variables)
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        report = encode({"finished": True, "result": to_json(variables.get("result"))})
    except BaseException as error:
        return encode({"error": to_json(describe(error))})
    if len(report) <= MAX_RESULT_BYTES:
        return report
    return encode({"error": "ValueError: result is over 1 MiB as JSON"})


def rehearse() -> None:
    """Runs a job of our own, so that what any job needs is in place before the real one comes."""
    run(check(json.loads(b'"result = [sum(input_data), {1: str(.5)}]"')), b"[1, 2]")


def freeze_objects() -> None:
    """Keeps a fork from writing to the objects that exist now, and so from copying their pages."""
    import ctypes
    import gc

    gc.collect()
    # In 3.12 an object whose count is this is immortal, as None is, and its count never changes.
    immortal = sys.getrefcount(None)
    pending = gc.get_objects() if sys.version_info[:2] == (3, 12) else []
    while pending:
        item = pending.pop()
        if sys.getrefcount(item) != immortal:
            ctypes.c_ssize_t.from_address(id(item)).value = immortal
            pending += gc.get_referents(item)
            if isinstance(item, CodeType):
                pending += item.co_consts, item.co_names
    gc.freeze()


def become_zygote(library: str) -> None:
    """Returns in each new sandbox, and never in the zygote."""
    import ctypes

    serve, python = ctypes.PyDLL(library).TollboxZygote, ctypes.pythonapi
    before_fork, after_fork = python.PyOS_BeforeFork, python.PyOS_AfterFork_Child
    os.environ.pop("PWD", None)
    for _ in range(8):
        rehearse()
    freeze_objects()
    before_fork()
    serve()
    # As os.fork does. This is what gives `random` a new seed.
    after_fork()
    rehearse()


def main() -> NoReturn:
    if len(sys.argv) > 1:
        become_zygote(sys.argv.pop())
    # Warnings go to standard error, where they would spoil a report.
    reports = os.fdopen(os.dup(2), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.stdout = PromptOutput(os.fdopen(1, "wb"), encoding="utf-8", errors="replace")
    sys.set_int_max_str_digits(0)

    def finish(report: bytes) -> NoReturn:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        reports.write(report)
        reports.flush()
        os._exit(0 if report.startswith(b'{"finished"') else 1)

    def note_line(_signal: int, frame: FrameType | None) -> None:
        """Lets a timeout say where the code was."""
        if line := line_in_code(traceback.walk_stack(frame)):
            os.write(reports.fileno(), b'{"line":%d}\n' % line)

    os.write(1, b"ready\n")
    try:
        code = check(json.loads(sys.stdin.buffer.readline()))
    except RejectedError as rejection:
        error_type, message = rejection.args
        finish(encode({"error_type": error_type, "error": to_json(message)}))
    os.write(reports.fileno(), encode({"accepted": True}))

    input_json = sys.stdin.buffer.read()
    signal.signal(signal.SIGALRM, note_line)
    signal.setitimer(signal.ITIMER_REAL, NOTE_EVERY_SECONDS, NOTE_EVERY_SECONDS)
    finish(run(code, input_json))


if __name__ == "__main__":
    main()
