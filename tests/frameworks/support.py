"""The environments of the converter tests. They equal the examples', so that each is built once."""

ENVIRONMENTS = {
    "mxnet": {"python": "3.11", "requirements": ["mxnet==1.9.1", "numpy==1.23.5", "onnx==1.18.0"]},
    "mxnet-1.8": {
        "python": "3.8",
        "requirements": ["mxnet==1.8.0.post0", "numpy==1.19.5", "onnx==1.7.0", "protobuf<3.21"],
    },
    "relay": {
        "python": "3.10",
        "requirements": ["hhb-tvm==3.2.3", "numpy==1.26.4", "onnx==1.16.2", "tqdm", "tflite", "setuptools"],
    },
    "tvm": {"python": "3.11", "requirements": ["apache-tvm==0.27.0.post1", "onnx"]},
    "old": {"python": "3.8", "requirements": ["onnxruntime==1.4.0"]},
}


def check(project, models, *flags, defaults=None, **keywords):
    project.write("onnx-gate.yaml", {"environments": ENVIRONMENTS, "defaults": defaults or {}, "models": models})
    return project.check(None, *flags, **keywords)


def marked_line(project, file, mark):
    lines = (project.folder / file).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number
