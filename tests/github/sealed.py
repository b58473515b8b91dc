"""Runs a command beside the stand-in API, in a network namespace that has only loopback.

    unshare -rn python -m tests.github.sealed STATE.json COMMAND...

`{api}` in the command is the API's address. The file holds the pull request's comments from one run to the next.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

from tests.github.standin import GitHub

SET_FLAGS, UP = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP


def main(state, *command):
    # The kernel's own tunnel devices exist in every namespace, down and without a route.
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    assert not routes, "act contacts outside hosts, so it only runs in an empty network namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    with GitHub() as github:
        github.comments = json.loads(state.read_text())["comments"] if state.exists() else []
        code = subprocess.run([word.replace("{api}", github.url) for word in command]).returncode
    state.write_text(json.dumps({"comments": github.comments, "writes": github.writes}))
    return code


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
