"""What TVM compiles for, as a source and as a runtime."""

from __future__ import annotations

import platform
import sys
from typing import Any

import tvm


def this_machine() -> Any:
    """Named in full, as a vendor's build may default to the vendor's chip."""
    triple = {"mtriple": f"{platform.machine()}-linux-gnu"} if sys.platform == "linux" else {}
    target = tvm.target.Target({"kind": "llvm", **triple})
    return tvm.target.Target(target, host=target)
