# MXNet's importer: ONNX models run in MXNet, against onnxruntime. Use it with --config import.yaml.
environments:
  mxnet: {python: "3.11", requirements: [mxnet==1.9.1, numpy==1.23.5, onnx==1.18.0]}

defaults:
  source: convolutions.py:conv
  runtimes: [{name: mxnet, environment: mxnet}]

models:
  Conv:
    matrix:
      args.rank: [1, 2, 3]
      args.padding: [none, symmetric, asymmetric, SAME_UPPER]
    known_failures:
      - op: Conv
        when: {args.rank: [1], args.padding: [asymmetric]}
        reason: asymmetric pads become a Pad, and MXNet's takes only 4 or 5 axes
      - op: Conv
        when: {args.padding: [SAME_UPPER]}
        reason: auto_pad is ignored

  Conv-with-unlisted-weight:
    args: {rank: 2, padding: symmetric, weight_is_input: false}
    known_failures:
      - op: Conv
        reason: an initializer must also be an input of the graph, which ONNX has not required since IR version 4
