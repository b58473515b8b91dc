name: ONNX export gate
description: Export the models in onnx-gate.yaml, and get a verdict for each op.
runs:
  using: composite
  steps:
    - name: Install the gate
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/onnx-gate"
        "$RUNNER_TEMP/onnx-gate/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      run: |
        status=0
        "$RUNNER_TEMP/onnx-gate/bin/onnx-gate" check --markdown "$RUNNER_TEMP/onnx-gate.md" || status=$?
        cat "$RUNNER_TEMP/onnx-gate.md" >> "$GITHUB_STEP_SUMMARY"
        exit "$status"
