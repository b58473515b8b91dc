"""Pass folders to and from actions/cache through one relative path in the workspace.

A cache is found only under the literal path that it was saved with, and RUNNER_TEMP differs between runners.
The folders do not stay in the workspace, where the user's code would see them.
"""

import os
import shutil

FOLDER = ".onnx-gate-transit"  # action.yml removes it at the end


def path_of(folder: str) -> str:
    """The path that actions/cache is given for that folder."""
    return f"{FOLDER}/{os.path.basename(folder)}"


def receive(workspace: str, folders: list[str]) -> None:
    """Move whichever of these folders were restored to their own places."""
    for folder in folders:
        restored = os.path.join(workspace, path_of(folder))
        if os.path.isdir(restored):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.move(restored, folder)
    shutil.rmtree(os.path.join(workspace, FOLDER), ignore_errors=True)


def send(workspace: str, folder: str) -> None:
    """Put a copy of the folder where actions/cache will save it from."""
    shutil.copytree(folder, os.path.join(workspace, path_of(folder)), dirs_exist_ok=True)
