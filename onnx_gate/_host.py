"""Start the gate's host for one check: `python _host.py REQUEST REPLY`. A project's own gate.py must not win."""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from gate import live

    live.main(*sys.argv[1:])
