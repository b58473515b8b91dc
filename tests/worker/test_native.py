"""Unknown native code puts a verdict in doubt only where the user's own code imports its package."""

import pytest

from gate.worker.reads import journal, native


@pytest.mark.parametrize(
    ("text", "is_imported"),
    [
        (b"import os, cv2.data as data", True),
        (b"x = 1; import cv2", True),
        (b"def load():\n    try: from cv2 import imread\n    finally: pass", True),
        (b"\xef\xbb\xbfimport cv2", True),
        (b"# coding: latin-1\nname = '\xe9'\nimport cv2", True),
        (b"from .cv2 import imread", False),
        (b'"""\nimport cv2\n"""', False),
    ],
)
def test_imports_are_read_as_python_reads_them(monkeypatch, text, is_imported):
    doubts = []
    monkeypatch.setattr(journal, "unfollowed", doubts.append)
    monkeypatch.setattr(native, "_loaded", {"cv2"})
    monkeypatch.setattr(native, "_named", set())
    native.source_loaded(text)
    assert bool(doubts) == is_imported
