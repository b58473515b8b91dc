"""One module for each consumer of ONNX. To add one, meet `RuntimeAdapter` and add a record to ../registry.py."""

from .interface import MayFallBack, RuntimeAdapter, Session, Settings

__all__ = ["MayFallBack", "RuntimeAdapter", "Session", "Settings"]
