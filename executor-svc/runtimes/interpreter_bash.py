"""Runs one cell after another in one Bash. guest/helpers/cell.h has the protocol.

Bash cannot listen on a socket, so this does it for Bash. The first argument is the socket's name.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile

# It ends the cell, and not the shell. Bash heeds it reliably only once, so each cell sets it anew.
ON_INTERRUPT = "trap 'return 130 2>/dev/null' INT"


class Shell:
    def __init__(self) -> None:
        self.count = 0
        self.code, name = tempfile.mkstemp(dir="/dev/shm")
        os.unlink(name)
        self.bash = subprocess.Popen(
            ["/bin/bash", "--norc", "-s"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def run(self, client: int, code: bytes, variables: dict[str, str]) -> int:
        """Gives the status of the cell's last command. Exits if the shell has."""
        self.count += 1
        os.ftruncate(self.code, 0)
        os.pwrite(self.code, code, 0)
        assignments = "".join(
            f"{name}={shlex.quote(value)} "
            for name, value in variables.items()
            if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        )
        line = (
            f"{ON_INTERRUPT}; {assignments}source /proc/{os.getpid()}/fd/{self.code} </dev/null"
            f" >/proc/{client}/fd/1 2>/proc/{client}/fd/2; builtin echo $?\n"
        )
        assert self.bash.stdin and self.bash.stdout
        self.bash.stdin.write(line.encode())
        self.bash.stdin.flush()
        # A trap of the cell's own may print here too.
        for printed in self.bash.stdout:
            if printed.strip().isdigit():
                return int(printed)
        sys.exit()


def serve(shell: Shell, connection: socket.socket) -> None:
    with connection.makefile("rb") as received:
        client, options = int(received.readline()), json.loads(received.readline())
        code = received.read()
    connection.sendall(b"%d\n" % os.getpid())
    status = shell.run(client, code, options["env"])
    error = {"name": "ExitStatus", "value": str(status), "traceback": ""} if status else None
    with open(f"/proc/{client}/fd/3", "w") as results:
        json.dump({"results": [], "error": error, "executionCount": shell.count}, results)
    connection.sendall(b"1\n" if error else b"0\n")


def main() -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0{sys.argv[1]}".ljust(108, "\0"))
    listener.listen()
    signal.signal(signal.SIGINT, lambda *_: None)
    shell = Shell()
    # What a cell left in the background may keep the shell's output open after it has gone.
    signal.signal(signal.SIGCHLD, lambda *_: shell.bash.poll() is None or sys.exit())
    while True:
        connection, _ = listener.accept()
        # Its client was killed.
        with connection, contextlib.suppress(OSError, ValueError):
            serve(shell, connection)


main()
