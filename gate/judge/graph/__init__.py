"""ONNX files as the judge reads them: nodes in order, parts as models of their own, and the checker."""
