# Every key of config version 1. The reports beside this folder are what version 1.0.0 wrote for it, so leave the
# folder as it is. A key that is added later belongs in another test.
version: 1
python: python
environments:
  same: {python: python}
  unused: {python: "3.11", requirements: [onnxruntime==1.20.1]}  # no model names it, so no index is needed
defaults:
  seed: 3
  timeout: 600
x-pooling: &pooling
  source: pooling.py:build
  inputs:
    image: {shape: [batch, 3, 8, 8], dtype: float32, range: [-2, 2]}
  dims: {batch: [2, 1, 3]}
  export: {exporter: dynamo, opset: 18, options: {verbose: false}}
models:
  pooling:  # the exporter drops divisor_override, which matters unless it is the window's size
    <<: *pooling
    matrix:
      args.divisor: [4, 1]
    known_failures:
      - {op: AveragePool, reason: divisor_override is dropped, runtime: onnxruntime, when: {args.divisor: [1]}}
  pooling-unexcused:
    <<: *pooling
    args: {divisor: 2}
  regression:
    source: regression.py:build
    samples: regression.py:rows
    outputs: [prediction]
    environment: same
    cache: false
  shipped:
    source: mlp.onnx
    exported: mlp.onnx
    inputs:
      x: {shape: [2, 8], values: [-1.5, -0.25, 0.5, 2]}
    runtimes:
      - onnxruntime
      - {name: onnxruntime, id: second, environment: same, provider: CPUExecutionProvider}
    tolerance:
      rtol: 1e-3
      atol: 1e-4
      outputs: {y: {rtol: 1e-3, atol: 1e-5}}
      ops: {MatMul: {rtol: 1e-3, atol: 1e-4}}
    policy: {allow_ops: [MatMul, Relu, Softmax], deny_ops: [Loop], max_opset: 18, max_size: 1MB, min_coverage: 0.5}
    watch: ["*.py"]
  shipped-wrong:
    source: mlp.onnx
    exported: mlp-with-tanh.onnx
  against-policy:
    source: mlp.onnx
    inputs:
      x: {value: [[1, -2, 3, 0.5, -1, 2, 0.25, -3]]}
    policy: {deny_ops: [Softmax]}
  own-export:
    source: graphs.py:load
    export: {call: graphs.py:save}
    tolerance: {budget: fp16}
  converted:
    source: mlp.onnx
    steps:
      - {opset: 19}
      - optimize: {tolerance: {rtol: 1e-3, atol: 1e-4}}
      - fp16: {options: {op_block_list: [Softmax]}}
  quantized:
    source: mlp.onnx
    steps:
      - {name: optimize}
      - int8: {options: {per_channel: true}}
  converted-wrong:
    source: mlp.onnx
    steps:
      - {call: graphs.py:swap_activation, options: {op_type: Sigmoid}, tolerance: {atol: 1e-3}}
  broken:
    source: graphs.py:broken
