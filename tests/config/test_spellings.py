"""Configs as people save and type them give the plan of a clean one, or the line and the cause."""

import codecs

import pytest

from tests.config.parsing import error, errors, model, plan

CLEAN = """\
models:
  café:
    source: my models/réseau.py:build
    inputs:
      x: {shape: [1, 3, 224, 224], dtype: float32, range: [0, 1]}
    tolerance: {rtol: 0.0001}
    seed: 7
"""
SAME = {
    "bom": codecs.BOM_UTF8 + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "no last newline": CLEAN.rstrip(),
    "document markers": f"%YAML 1.2\n---\n{CLEAN}...\n",
    "tabs after values": CLEAN.replace("seed: 7", "seed:\t7\t# fixed"),
    "exponent": CLEAN.replace("0.0001", "1e-4"),
    "quoted numbers": CLEAN.replace("0.0001", '"1e-4"')
    .replace("7", "'7'")
    .replace("224", '"224"')
    .replace("0, ", "'0',"),
    "backslashes": CLEAN.replace("/", "\\"),
    "anchors": "x-base: &base {seed: 7, timeout: 1}\n" + CLEAN.replace("seed: 7", "<<: *base\n    timeout: 900"),
    "merged list": "x-a: &a {seed: 7}\nx-b: &b {seed: 8}\n" + CLEAN.replace("seed: 7", "<<: [*a, *b]"),
}


@pytest.mark.parametrize("name", SAME)
def test_it_reads_like_the_clean_config(name):
    assert plan(SAME[name]) == plan(CLEAN)
    assert plan(SAME[name]).models[0].source == "my models/réseau.py:build"


@pytest.mark.parametrize(
    ("dtype", "spellings"),
    [
        ("float32", "FP32 f32 Float32 float torch.float32 torch.float np.float32 TensorProto.FLOAT tensor(float)"),
        ("float16", "fp16 half torch.half"),
        ("int64", "long torch.long i64 INT64 numpy.int64"),
        ("int8", "i8 torch.int8"),
        ("uint8", "u8 UINT8"),
        ("bfloat16", "bf16 torch.bfloat16"),
        ("string", "str STRING"),
    ],
)
def test_dtypes(dtype, spellings):
    assert {model(f"inputs: {{x: {{shape: [], dtype: {each}}}}}").inputs["x"].dtype for each in spellings.split()} == {
        dtype
    }


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *[(text, (1, 3, 8)) for text in ("1x3x8", "1X3X8", "1 x 3 x 8", "1\u00d73\u00d78", "1,3,8", "(1, 3, 8)")],
        *[(text, (1, 3, 8)) for text in ("[1x3x8]", "[1 3 8]", "'[1, 3, 8]'", "[1.0, 3, 8]")],
        ("batchx3", ("batch", 3)),
        ("Nx3xHxW", ("N", 3, "H", "W")),
        ("BxT", ("B", "T")),
        ("batch, box3", ("batch", "box3")),
        ("[box3]", ("box3",)),
        ("max_length", ("max_length",)),
        ("0x10", (0, 10)),
        ("(5,)", (5,)),
        ("[]", ()),
    ],
)
def test_shapes(text, shape):
    assert model("inputs:", "  x:", f"    shape: {text}").inputs["x"].shape == shape
    assert model("inputs:", f"  x: {text}").inputs["x"].shape == shape


def test_elements_follow_their_dtype():
    inputs = model(
        "inputs:",
        "  code: {shape: [2], dtype: string, values: [007, 1.10, true]}",
        "  ids: {shape: [2], dtype: int64, values: ['1', 2]}",
        "  scale: {value: [['1e-4', 2]]}",
    ).inputs
    assert (inputs["code"].values, inputs["ids"].values) == (("007", "1.10", "true"), (1, 2))
    assert (inputs["scale"].value, inputs["scale"].shape) == ([[1e-4, 2]], (1, 2))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("inputs: {x: {shape: [1], dtype: int}}", "int32 in torch and int64 in numpy"),
        ("inputs: {x: 1x3xheightxwidth}", "not clear which x separates"),
        (r'exported: "models\net.onnx"', "a backslash starts an escape"),
        (r'exported: "models\mlp.onnx"', "a backslash starts an escape"),
        (r'exported: "C:\Users\a.onnx"', "a backslash starts an escape"),
        ("\tseed: 1", "Indent with spaces"),
        ("samples: *.npz", "Quote a glob"),
        ("exported: 'a.onnx\n    seed: 1\n    cache: true", "quoted scalar"),
        ("watch: [a, b\n    seed: 1\n    cache: true", "flow sequence"),
        ("seed:\xa01\n    cache: true", "no-break space"),
        ("seed: 1\x1a", "U+001A"),
    ],
)
def test_what_is_ambiguous_gets_its_line_and_cause(line, said):
    message = error(line)
    assert message.startswith("gate.yaml:4: ")
    assert said in message


@pytest.mark.parametrize(
    ("data", "line", "said"),
    [
        (CLEAN.encode("cp1252"), 2, "Save the file as UTF-8"),
        ("models:\n\xa0\xa0net:\n\xa0\xa0\xa0\xa0source: net.onnx\n", 2, "indented with no-break spaces"),
        (f"```yaml\n{CLEAN}```\n", 1, "Markdown fence"),
        (CLEAN + "<<<<<<< HEAD\n    cache: true\n=======\n>>>>>>> main\n", 8, "merge conflict"),
    ],
)
def test_a_file_that_is_not_yaml_says_why(data, line, said):
    (message,) = errors(data)
    assert message.startswith(f"gate.yaml:{line}: ")
    assert said in message
