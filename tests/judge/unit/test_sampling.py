"""Which sizes and values the plain samples have."""

import numpy as np
import pytest

from gate.judge.execute.original import Rejected
from gate.judge.inputs.domain import Domain
from gate.judge.inputs.plain import PlainSamples, Unusable
from gate.judge.inputs.sampler import Sampler
from gate.judge.stop import Stop
from gate.model.plan import Input
from gate.worker import values

TEXT = {"x": Input(("batch", "length"))}


def draw(tmp_path, inputs, *, dims=None, given=(), accepts=lambda arrays: True, seed=0):
    """Returns each sample's arrays, and the notes."""
    store, notes = values.Store(str(tmp_path)), []

    def run(feed):
        if not accepts({name: values.load(ref) for name, ref in feed.items()}):
            raise Rejected(lambda label: Stop("build", label), "no")
        return list(feed.values())

    feeds = [(f"real {n}", {name: store.save(array) for name, array in each.items()}) for n, each in enumerate(given)]
    sampler = Sampler(Domain(inputs, {}, dims or {}, feeds), seed, store)
    PlainSamples(sampler, None, notes.append).draw(run)
    return [{name: values.load(ref) for name, ref in sample.feed.items()} for sample in sampler.samples], notes


def shapes(drawn):
    return [sample["x"].shape for sample in drawn[0]]


def test_free_axes_differ_from_each_other_and_take_1(tmp_path):
    assert shapes(draw(tmp_path, TEXT)) == [(2, 8), (1, 1), (3, 13)]


def test_configured_sizes_advance_together_and_cycle(tmp_path):
    assert shapes(draw(tmp_path, TEXT, dims={"batch": (4, 5), "length": (6, 7, 9)})) == [(4, 6), (5, 7), (4, 9)]


def test_a_model_that_downsamples_gets_larger_sizes_and_a_note(tmp_path):
    drawn = draw(tmp_path, TEXT, accepts=lambda arrays: arrays["x"].shape[1] % 32 == 0)
    assert shapes(drawn) == [(2, 32), (1, 32), (3, 64)]
    assert "skipped batch=1, length=1" in drawn[1][0]


def test_a_configured_size_that_the_original_rejects_is_not_skipped(tmp_path):
    with pytest.raises(Unusable):
        draw(tmp_path, TEXT, dims={"length": (8, 5)}, accepts=lambda arrays: arrays["x"].shape[1] != 5)


def test_values_stay_in_their_range_and_follow_the_seed(tmp_path):
    inputs = {"x": Input((500,), "int64", range=(3, 6)), "y": Input((500,), range=(-2, -1))}
    first, again, other = (draw(tmp_path, inputs, seed=seed)[0][0] for seed in (0, 0, 1))
    assert set(first["x"]) == {3, 4, 5, 6} and -2 <= first["y"].min() < first["y"].max() <= -1
    assert np.array_equal(first["y"], again["y"]) and not np.array_equal(first["y"], other["y"])


def test_a_drawn_mask_never_hides_a_whole_row(tmp_path):
    inputs = {"attention_mask": Input((200, 2), "int64"), "key_padding_mask": Input((200, 2), "bool")}
    sample = draw(tmp_path, inputs)[0][0]
    assert sample["attention_mask"].any(1).all() and not sample["key_padding_mask"].all(1).any()


def test_a_real_sample_is_resized_along_the_axes_that_the_config_names(tmp_path):
    real = np.arange(8, dtype="f").reshape(4, 2)
    samples, _ = draw(tmp_path, {"x": Input(("batch", 2))}, given=[{"x": real}])
    assert [sample["x"].tolist() for sample in samples] == [
        real.tolist(),
        real[:1].tolist(),
        real[[0, 1, 2, 3, 0]].tolist(),
    ]
