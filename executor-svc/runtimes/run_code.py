"""Waits for code, and runs it as `python3 -c` would.

Standard input starts with ten digits, and that many bytes: the number of arguments, the arguments
and the code, with a NUL between each two. What follows is left for the code to read.
"""

import os
import sys


def read_exactly(count: int) -> bytes:
    data = b""
    while len(data) < count:
        data += os.read(0, count - len(data)) or sys.exit(1)
    return data


def main() -> None:
    module = sys.modules["__main__"] = type(sys)("__main__")
    os.write(1, b"ready\n")
    count, rest = read_exactly(int(read_exactly(10))).split(b"\0", 1)
    *arguments, code = rest.split(b"\0", int(count))
    sys.argv[1:] = map(os.fsdecode, arguments)
    # The job's files came after Python had looked at the workspace.
    sys.path_importer_cache.clear()
    try:
        exec(compile(code.decode("utf-8-sig"), "<string>", "exec"), vars(module))
    except Exception as error:
        # Leaves this function out of the traceback.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


main()
