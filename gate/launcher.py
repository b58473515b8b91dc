"""The `onnx-gate` entry point, installed under a name of its own.

With PYTHONPATH=. a project's own `gate.py` would win a plain `import gate`.
"""

import gc
import os
import sys


def main() -> int:
    for folder in sys.path:
        if os.path.isfile(os.path.join(folder, "gate", "worker", "boot.py")):
            sys.path.insert(0, folder)
            break
    gc.set_threshold(100_000)  # a cache hit is mostly imports, which leave no garbage
    try:
        from gate.cli import main as run

        return run()
    except KeyboardInterrupt:  # before the command has taken over the signals
        return 2
    finally:
        gc.freeze()  # nor is it worth looking for any on the way out
