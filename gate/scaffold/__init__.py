"""What `onnx-gate init` needs: find a repository's models by reading its code, and write the files that gate them."""
