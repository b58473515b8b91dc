- id: onnx-export-gate
  name: ONNX export gate
  description: Export the models in onnx-gate.yaml, and judge each op against the original.
  entry: onnx-gate check --brief
  language: python
  # The cache, not the diff, decides what a commit can affect: deleted files are never passed to a hook.
  always_run: true
  pass_filenames: false
  require_serial: true
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: 3.2.0
