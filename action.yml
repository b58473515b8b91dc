name: ONNX export gate
description: Export the models in onnx-gate.yaml, get a verdict for each op, and report it on the pull request.
branding:
  icon: check-circle
  color: blue

inputs:
  config:
    description: The config file, if not the nearest onnx-gate.yaml.
    default: ""
  models:
    description: Check only these models, one a line or separated by commas; `*` and `?` match.
    default: ""
  python:
    description: The interpreter that has the frameworks, if not the config's or the job's.
    default: ""
  working-directory:
    description: Where the gate runs. `config`, `python`, `baseline` and `merge` are relative to it.
    default: .
  shard:
    description: Which part of the models to check, as `I/N`. A shard writes no comment and no annotations.
    default: ""
  search:
    description: How hard to look for an input that breaks a model, as `quick`, `thorough` or `off`, if not as the config says.
    default: ""
  merge:
    description: A glob of the shards' JSON reports, to join and publish instead of checking.
    default: ""
  cache:
    description: With `false`, every model runs, and no verdict or environment is restored or saved.
    default: "true"
  cache-weights:
    description: With `true`, the cache also holds the exported files, so that `out` has those of a cached model too.
    default: "false"
  baseline:
    description: What to show changes against, as `auto` for the report of the commit that a pull request builds on, `none`, or a report's path.
    default: auto
  allow-breaking:
    description: With `true`, a breaking change passes `policy.stable_interface`.
    default: "false"
  fix:
    description: With `true`, a failure is followed by `onnx-gate fix`, and the comment holds the diff that it has verified.
    default: "false"
  comment:
    description: Write the pull request comment `always`, `on-failure` or `never`.
    default: always
  comment-id:
    description: Keeps this comment apart from that of another use of the action on the same pull request.
    default: ""
  token:
    description: For the comment. Only the step that publishes gets it.
    default: ${{ github.token }}

outputs:
  status:
    description: The verdict, `pass` or `fail`, or `error` where there is none.
    value: ${{ steps.check.outputs.status }}
  failed-models:
    description: A JSON list of the names of the models that did not pass.
    value: ${{ steps.check.outputs.failed-models }}
  report:
    description: The JSON report's path.
    value: ${{ steps.check.outputs.report }}
  out:
    description: The folder of exported models, reproducers, logs and `report.html`.
    value: ${{ steps.check.outputs.out }}

runs:
  using: composite
  steps:
    - name: Install the gate
      id: install
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/gate/github/install.sh" python python3 || true

    - name: Get a Python for the gate, as the job has none that will do
      id: spare-python
      if: ${{ !steps.install.outputs.python }}
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install the gate with that Python
      id: reinstall
      if: ${{ !steps.install.outputs.python }}
      shell: bash
      env:
        SPARE_PYTHON: ${{ steps.spare-python.outputs.python-path }}
      run: bash "$GITHUB_ACTION_PATH/gate/github/install.sh" "$SPARE_PYTHON"

    - name: Read the inputs
      id: prepare
      shell: bash
      env:
        GATE_PYTHON: ${{ steps.install.outputs.python || steps.reinstall.outputs.python }}
        GATE_CONFIG: ${{ inputs.config }}
        GATE_MODELS: ${{ inputs.models }}
        GATE_PROJECT_PYTHON: ${{ inputs.python }}
        GATE_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        GATE_SHARD: ${{ inputs.shard }}
        GATE_SEARCH: ${{ inputs.search }}
        GATE_MERGE: ${{ inputs.merge }}
        GATE_CACHE: ${{ inputs.cache }}
        GATE_CACHE_WEIGHTS: ${{ inputs.cache-weights }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_ALLOW_BREAKING: ${{ inputs.allow-breaking }}
        GATE_FIX: ${{ inputs.fix }}
        GATE_COMMENT: ${{ inputs.comment }}
        GATE_COMMENT_ID: ${{ inputs.comment-id }}
        GATE_MATRIX: ${{ toJSON(matrix) }}
      run: '"$GATE_PYTHON" -I -m gate.action prepare'

    - name: Restore verdicts
      if: ${{ steps.prepare.outputs.verdicts-key }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.verdicts-path }}
        key: ${{ steps.prepare.outputs.verdicts-key }}
        restore-keys: ${{ steps.prepare.outputs.verdicts-prefix }}

    - name: Restore environments
      if: ${{ steps.prepare.outputs.environments-key }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.environments-path }}
        key: ${{ steps.prepare.outputs.environments-key }}
        restore-keys: ${{ steps.prepare.outputs.environments-prefix }}

    - name: Restore the base branch's report
      if: ${{ steps.prepare.outputs.base-prefix }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.baseline-path }}
        key: ${{ steps.prepare.outputs.base-prefix }}
        restore-keys: ${{ steps.prepare.outputs.base-prefix }}

    - name: Check
      id: check
      shell: bash
      env:
        GATE_PYTHON: ${{ steps.prepare.outputs.python }}
        GATE_REQUEST: ${{ steps.prepare.outputs.request }}
      run: '"$GATE_PYTHON" -I -m gate.action check'

    - name: Publish
      continue-on-error: true
      shell: bash
      env:
        GATE_PYTHON: ${{ steps.prepare.outputs.python }}
        GATE_REQUEST: ${{ steps.prepare.outputs.request }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: '"$GATE_PYTHON" -I -X utf8 -m gate.action publish'

    - name: Save verdicts
      if: ${{ steps.check.outputs.save-verdicts }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.verdicts-path }}
        key: ${{ steps.prepare.outputs.verdicts-key }}

    - name: Save this branch's report, for its pull requests
      if: ${{ steps.check.outputs.baseline-key }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.baseline-path }}
        key: ${{ steps.check.outputs.baseline-key }}

    - name: Save environments
      if: ${{ steps.check.outputs.save-environments }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.prepare.outputs.environments-path }}
        key: ${{ steps.prepare.outputs.environments-key }}

    - name: Leave the workspace as it was
      if: ${{ always() }}
      shell: bash
      run: rm -rf "$GITHUB_WORKSPACE/.onnx-gate-transit"

    - name: Give the verdict
      shell: bash
      env:
        GATE_STATUS: ${{ steps.check.outputs.status }}
      run: case "$GATE_STATUS" in pass) exit 0 ;; fail) exit 1 ;; *) exit 2 ;; esac
