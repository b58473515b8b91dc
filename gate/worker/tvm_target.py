"""What TVM compiles for, as a source and as a runtime."""

from __future__ import annotations

import platform
import sys
from typing import Any

import tvm


def this_machine() -> Any:
    """Named in full, as a vendor's build may default to the vendor's chip."""
    settings = {"kind": "llvm"}
    if sys.platform == "linux":
        settings["mtriple"] = f"{platform.machine()}-linux-gnu"
    target = tvm.target.Target(settings)
    return tvm.target.Target(target, host=target)
