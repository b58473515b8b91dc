"""Samples as people keep them."""

import datetime

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from onnx import numpy_helper

from tests.support import failed_ops, messages, mlp, model, random

ROWS = random(5, 8)
TABLE = pd.DataFrame(ROWS, columns=list("abcdefgh")).assign(a=range(5), label=1, note="seen")
MODELS = """
    import pandas as pd
    import torch
    from sklearn.linear_model import Ridge

    def linear():
        return torch.nn.Linear(8, 2).eval()

    def ridge():
        table = pd.read_csv("rows.csv")
        return Ridge().fit(table[["c", "a"]], table.b)
"""
SEQUENCE = model(
    "g (seq(float[2]) parts, optional(float[2]) more) => (float[4] y, bool z)"
    "{ y = ConcatFromSequence<axis = 0>(parts) z = OptionalHasElement(more) }"
)
READABLE = ["rows.pt", "batches.pt", "rows.safetensors", "rows.csv", "typed.csv", "rows.parquet", "mixed", "extra.npz"]


@pytest.fixture(scope="module")
def outcome(shared_project):
    folder = shared_project.folder
    shared_project.write("mlp.onnx", mlp())
    shared_project.write("models.py", MODELS)
    torch.save(torch.tensor(ROWS), folder / "rows.pt")
    torch.save([{"x": torch.tensor(ROWS), "label": torch.ones(5)}] * 2, folder / "batches.pt")
    torch.save({"x": torch.tensor(ROWS), "when": datetime.date.min}, folder / "pickled.pt")
    safetensors.numpy.save_file({"x": ROWS}, folder / "rows.safetensors")
    TABLE.to_csv(folder / "rows.csv")
    typed = TABLE.rename(columns={"label": " Label"}).to_csv(sep=";", index=False, lineterminator="\r\n")
    shared_project.write("typed.csv", f"\ufeff{typed};;;;;;;;;\r\n".encode())
    TABLE.assign(c=[1, 2, "#REF!", 4, 5]).to_csv(folder / "dirty.csv")
    TABLE.to_parquet(folder / "rows.parquet")
    np.savez(folder / "extra.npz", x=ROWS, when=np.array(["2020-01-01"], "datetime64[D]"), meta=np.array([{}]))
    np.savez(folder / "narrow.npz", x=ROWS[:, :7])
    shared_project.write("mixed/README.md", "notes")
    np.save(folder / "mixed" / "a.npy", ROWS)
    torch.save(torch.tensor(ROWS[:2]), folder / "mixed" / "b.pt")
    shared_project.write("photos/cat.jpg", b"not read")
    shared_project.write("sequence.onnx", SEQUENCE)
    parts, more = (
        numpy_helper.from_list([ROWS[0, :2], ROWS[1, :2]], "parts"),
        numpy_helper.from_optional(ROWS[2, :2], "more"),
    )
    for number, message in enumerate((parts, more)):
        shared_project.write(f"sets/test_data_set_0/input_{number}.pb", message.SerializeToString())
    sources = {
        "onnx": {"source": "mlp.onnx"},
        "torch": {"source": "models.py:linear", "export": {"exporter": "torchscript"}},
    }
    files = [*READABLE, "dirty.csv", "pickled.pt", "narrow.npz", "photos"]
    models = {f"{kind}-{file}": {**keys, "samples": file} for kind, keys in sources.items() for file in files}
    models["ridge"] = {"source": "models.py:ridge", "samples": "rows.csv"}
    models["sequence"] = {"source": "sequence.onnx", "samples": "sets"}
    return shared_project.check(models, "--no-cache")


@pytest.mark.parametrize("kind", ["onnx", "torch"])
@pytest.mark.parametrize("file", READABLE)
def test_each_format_is_read(outcome, kind, file):
    result = outcome[f"{kind}-{file}"]
    assert result["status"] == "pass", messages(result)
    assert result["tried"]["values"] == ["real samples"]
    assert result["tried"]["samples"] == (2 if file in ("batches.pt", "mixed") else 1)


@pytest.mark.parametrize("name", ["ridge", "sequence"])
def test_a_table_pairs_by_its_columns_and_test_data_by_the_models_types(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize("kind", ["onnx", "torch"])
def test_a_sample_that_does_not_fit_is_named_with_its_key_and_no_op_is_blamed(outcome, kind):
    result = outcome[f"{kind}-narrow.npz"]
    assert result["status"] == "error" and not failed_ops(result)
    assert all(words in messages(result) for words in ("narrow.npz", "x", "[5, 7]"))


def test_a_stray_text_in_a_column_of_numbers_is_named(outcome):
    assert "dirty.csv: the column 'c' holds numbers, and text in row 3" in messages(outcome["onnx-dirty.csv"])


def test_objects_in_a_checkpoint_are_not_unpickled(outcome):
    result = outcome["torch-pickled.pt"]
    assert result["status"] == "error" and "is not unpickled" in messages(result)


def test_for_images_the_message_has_a_function(outcome, project):
    assert "def samples():" in messages(outcome["onnx-photos"]) and "photos/*.jpg" in messages(outcome["onnx-photos"])
    refused = project.check({"m": {"source": "m.onnx", "samples": "clips/*.wav"}})
    assert refused.code == 2 and "soundfile.read" in refused.stderr


def test_a_change_to_a_table_is_a_cache_miss(project):
    project.write("mlp.onnx", mlp())
    TABLE.to_parquet(project.folder / "rows.parquet")
    models = {"m": {"source": "mlp.onnx", "samples": "rows.parquet"}}
    project.check(models)
    assert project.check(models).model["cached"]
    TABLE.assign(b=2.0).to_parquet(project.folder / "rows.parquet")
    assert not project.check(models).model["cached"]
