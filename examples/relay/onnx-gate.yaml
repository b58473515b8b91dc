# Relay's exporter, operator by operator. Each known failure is a fault of the exporter, and fails once it is mended.
environments:
  # Relay left TVM after 0.19. This vendor's wheel has it, with upstream's exporter. To test your own build of TVM,
  # name its interpreter instead: {python: path/to/venv}
  relay:
    python: "3.10"
    requirements: [hhb-tvm==3.2.3, numpy==1.26.4, onnx==1.16.2, tqdm, tflite, setuptools]

defaults:
  environment: relay

models:
  layout_transform:
    source: operators.py:layout_transform
    matrix:
      args.target: [NHWC, HWCN, NCHW4c]
      args.dtype: [float32, int32]
    known_failures:
      - op: layout_transform
        when: {args.target: [NCHW4c]}
        reason: every layout is taken for a permutation, so one that splits an axis raises

  clip:
    source: operators.py:clip
    matrix:
      args.low: [-0.5, 0]
      args.high: [0.5, 6]
      args.dtype: [float32, float64]
    known_failures:
      - {op: clip, when: {args.dtype: [float64]}, reason: the bounds are float32 whatever the data is}

  expand_dims:
    source: operators.py:expand_dims
    matrix:
      args.batch: [1, 2]
      args.axis: [0, 1, 2, -1]
      args.count: [1, 2]
    known_failures:
      - op: expand_dims
        when: {args.axis: [2, -1]}
        reason: it becomes a broadcast, which is right only where every axis before the new one has size 1
      - {op: expand_dims, when: {args.batch: [2], args.axis: [1]}, reason: the same broadcast}
