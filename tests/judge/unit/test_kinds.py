"""Each kind of input is inferred from its use, and draws valid values at any size."""

import numpy as np
import pytest

from gate.judge.inputs import inference, kinds
from gate.judge.inputs.kinds import Described, Extent, Occasion
from gate.judge.inputs.sizes import Bound
from gate.judge.numerics import masks
from gate.model.plan import Input

SIZES = [{"rows": rows, "length": length} for rows in (1, 2, 7) for length in (1, 2, 9)]
OCCASIONS = [Occasion(0, "right"), Occasion(1, None), Occasion(2, "left"), Occasion(3, is_for_search=True)]
SEQUENCES = Input(("rows", "length"), "int64")


def drawn(kind, shape, sizes, occasion):
    inputs = {"x": Described(("rows", "length")), "it": Described(shape, "int64", kind=kind)}
    return kinds.feed(inputs, sizes, np.random.default_rng(0), occasion)["it"]


@pytest.mark.parametrize("occasion", OCCASIONS)
@pytest.mark.parametrize("sizes", SIZES)
def test_what_is_tied_to_a_size_is_valid_at_every_size(sizes, occasion):
    length = Extent(5, "x", 1)
    mask = drawn(kinds.Padding(1, inference.BOTH, True), ("rows", "length"), sizes, occasion)
    assert mask.any(axis=1).all() and inference.padded_sides(mask == 1) <= {occasion.side}
    offsets = drawn(kinds.Offsets(length, has_last=False), ("rows",), sizes, occasion)
    assert offsets[0] == 0 and (np.diff(offsets) >= 0).all() and offsets.max() <= sizes["length"]
    lengths = drawn(kinds.Lengths(length), ("rows",), sizes, occasion)
    assert lengths.min() >= 1 and lengths.max() <= sizes["length"] and (np.diff(lengths) <= 0).all()
    positions = drawn(kinds.Positions(length), ("rows", 3), sizes, occasion)
    assert (positions == sizes["length"] + np.arange(3)).all()


@pytest.mark.parametrize(
    ("name", "use", "example", "kind"),
    [
        ("attention_mask", {}, None, kinds.Padding),
        ("valid", {"mask_keeps": 1}, np.ones((2, 4), int), kinds.Padding),
        ("mask", {}, np.array([[1, 0, 1, 1]] * 2), kinds.Flags),
        ("ids", {"mask_keeps": 1, "rows": 9, "is_of_weights": True}, np.ones((2, 4), int), kinds.Index),
        ("ids", {"rows": 9, "is_of_weights": True}, np.array([range(4)] * 2), kinds.Index),
        ("places", {"rows": 9, "must_differ": True}, np.zeros((2, 4), int), kinds.PlacesToWrite),
        ("neighbours", {"rows": 4}, np.zeros((2, 4), int), kinds.IndexIntoInput),
        ("steps", {}, np.array([range(4)] * 2), kinds.Positions),
        ("position_ids", {}, np.zeros((2, 4), int), kinds.Positions),
        ("counts", {}, np.zeros((2, 4), int), kinds.IntegersLike),
        ("counts", {}, None, kinds.Kind),
    ],
)
def test_the_use_says_what_an_input_is_and_the_name_is_a_hint(name, use, example, kind):
    inputs = {"x": SEQUENCES, name: SEQUENCES}
    examples = {} if example is None else {name: example}
    evidence = inference.Evidence(inputs, dict.fromkeys(inputs, (2, 4)), {name: use}, examples)
    assert type(inference.kind_of(name, evidence)) is kind


def test_a_bound_gives_the_nearest_size_that_it_allows():
    bound = Bound(usual=9, least=5, most=30, step=4)
    assert [bound.nearest(size) for size in (1, 9, 14, 1000)] == [5, 9, 13, 29]


def test_padding_hides_positions_but_not_the_keys_of_an_attention():
    right = masks.Hiding(np.array([[True, True, False], [True] * 3]), is_on_the_left=False)
    assert masks.visible([right], (2, 3, 8)).sum() == 5
    assert masks.visible([right], (3, 2, 8)).shape == (3, 2, 1)
    assert masks.visible([right], (2, 4, 3, 3)).sum() == 5
    assert masks.visible([right], (2, 3)) is None and masks.visible([right], (2, 5, 8)) is None
