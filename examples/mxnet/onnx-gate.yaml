# MXNet's exporter, operator by operator. Each known failure is a fault of MXNet 1.9.1, and fails once it is mended.
environments:
  mxnet: {python: "3.11", requirements: [mxnet==1.9.1, numpy==1.23.5, onnx==1.18.0]}

defaults:
  environment: mxnet
  export: {opset: 17}  # left out, the exporter takes onnx's newest, which it cannot write
  inputs:
    data: {shape: [batch, 4, 7, 9]}

models:
  Deconvolution:
    source: operators.py:deconvolution
    matrix:
      args.stride: [1, 2]
      args.pad: [0, 1]
      args.groups: [1, 2]
      args.no_bias: [true, false, default]
    known_failures:
      - op: Deconvolution
        when: {args.no_bias: [default]}
        reason: MXNet's default is no bias, but the exporter assumes one

  Crop:
    source: operators.py:crop
    matrix:
      args.offset: [[0, 0], [1, 2]]
      args.center: [false, true]
    known_failures:
      - {op: Crop, when: {args.center: [true]}, reason: center_crop is not implemented}

  Pooling:
    source: operators.py:pooling
    inputs:
      data: {shape: [batch, 4, 8, 10]}
    matrix:
      args.kind: [max, avg, sum]
      args.stride: [default, 3]
      args.pad: [0, 1]
      args.convention: [valid, full]
    known_failures:
      - {op: Pooling, when: {args.kind: [sum]}, reason: sum pooling is not implemented}
      - op: Pooling
        when: {args.kind: [max, avg], args.stride: [3], args.pad: [1], args.convention: [full]}
        reason: MXNet keeps a last window that starts in the padding, and ceil_mode drops it

  tile:
    source: operators.py:tile
    inputs:
      data: {shape: [2, 1, 3, 1]}
    matrix:
      args.reps: [[1, 2, 1, 3], [2, 3], [2, 1, 2, 1, 3]]  # as many as there are axes, fewer, and more
      inputs.data.dtype: [float32, float64, int32]

  broadcast_to:
    source: operators.py:broadcast_to
    inputs:
      data: {shape: [2, 1, 3, 1]}
    matrix:
      args.shape: [[2, 4, 3, 5], [2, 1, 3, 5], [0, 4, 0, 5]]
    known_failures:
      - op: broadcast_to
        when: {args.shape: [[0, 4, 0, 5]]}
        reason: 0 keeps an axis in MXNet, but is copied into Expand as a size

  BilinearResize2D:
    source: operators.py:bilinear_resize
    matrix:
      args.height: [4, 7, 14]
      args.width: [5, 18]
      args.align_corners: [true, false]
      export.opset: [13, 17]
    known_failures:
      - {op: BilinearResize2D, when: {args.align_corners: [false]}, reason: the corners are always aligned}

  AdaptiveAvgPooling2D:
    source: operators.py:adaptive_pooling
    matrix:
      args.size: [1, 2, 3]
    known_failures:
      - {op: AdaptiveAvgPooling2D, when: {args.size: [2, 3]}, reason: only a size of 1 is implemented}

  RNN:
    source: operators.py:rnn
    inputs:
      data: {shape: [steps, 2, 6]}
    matrix:
      args.mode: [lstm, gru, rnn_tanh, rnn_relu]
      args.layers: [1, 2]
      args.bidirectional: [false, true]
    known_failures:
      - op: RNN
        when: {args.layers: [2], args.bidirectional: [false]}
        reason: the weights of two layers are split as if the input were as wide as the state
      - op: RNN
        when: {args.mode: [lstm], args.layers: [2], args.bidirectional: [true]}
        reason: a bidirectional LSTM is implemented for one layer only
      - op: RNN
        when: {args.mode: [gru, rnn_tanh, rnn_relu], args.bidirectional: [true]}
        reason: only an LSTM can be bidirectional
