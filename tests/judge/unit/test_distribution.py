"""Two sets of draws differ when their distributions do, and only then."""

import numpy as np
import pytest

from gate.judge.decide.thresholds import SIGNIFICANT
from gate.judge.numerics.distribution import distance

DRAWS = 256
RTOL = 1e-3
SEEDS = range(20)


def differ(ours, theirs, rtol):
    return distance(ours, theirs, rtol) > SIGNIFICANT


def coins(generator, chances):
    return (generator.random((DRAWS, len(chances))) < chances).astype(float)


def test_small_gaps_that_cancel_in_the_mean_are_found():
    chances = np.tile([0.42, 0.58], 32)
    for seed in SEEDS:
        generator = np.random.default_rng(seed)
        assert differ(coins(generator, 1 - chances), coins(generator, chances), RTOL), seed


SAME = {
    "coins": lambda generator: coins(generator, np.linspace(0, 1, 64)),
    "rare events": lambda generator: coins(generator, np.full(512, 0.002)),
    "one draw for all elements": lambda generator: generator.normal(size=(DRAWS, 1)) * np.linspace(-1, 1, 64),
    "heavy tails": lambda generator: generator.standard_cauchy((DRAWS, 64)),
    "one element": lambda generator: generator.normal(size=(DRAWS, 1)),
    "few draws": lambda generator: generator.normal(size=(48, 512)),
}


@pytest.mark.parametrize("kind", SAME)
def test_draws_of_one_distribution_do_not_differ(kind):
    for seed in SEEDS:
        generator = np.random.default_rng(seed)
        assert not differ(SAME[kind](generator), SAME[kind](generator), RTOL), seed


def dropped_out(generator, given, ratio):
    return given * (generator.random((DRAWS, len(given))) >= ratio) / (1 - ratio)


def test_one_draw_that_a_batch_shares_differs_from_one_for_each_row():
    generator = np.random.default_rng(0)
    assert differ(generator.normal(size=(DRAWS, 1, 8)).repeat(2, axis=1), generator.normal(size=(DRAWS, 2, 8)), RTOL)


def test_a_shared_mask_is_found_although_its_rows_have_other_signs():
    generator = np.random.default_rng(0)
    given = generator.normal(size=(2, 16))
    shared, own = (given * (generator.random((DRAWS, rows, 16)) < 0.5) for rows in (1, 2))
    assert differ(shared, own, RTOL)


def test_classes_that_are_drawn_at_another_temperature_are_found():
    generator = np.random.default_rng(0)
    logits = generator.normal(size=(2, 50))

    def drawn(temperature):
        return (logits / temperature + generator.gumbel(size=(1024, 2, 50))).argmax(axis=2)

    assert differ(drawn(1), drawn(0.5), RTOL)
    assert not differ(drawn(0.5), drawn(0.5), RTOL)


@pytest.mark.parametrize(("ratio", "wrong"), [(0.1, 0.11), (0.3, 0.35), (0.5, 0.4)])
def test_another_ratio_of_dropout_is_found(ratio, wrong):
    generator = np.random.default_rng(0)
    given = generator.normal(size=64)
    assert differ(dropped_out(generator, given, wrong), dropped_out(generator, given, ratio), RTOL)
