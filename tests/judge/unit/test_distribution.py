"""Two sets of draws differ when their distributions do, and only then."""

import numpy as np
import pytest

from gate.judge.numerics.distribution import differ

DRAWS = 256
RTOL = 1e-3
SEEDS = range(40)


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


@pytest.mark.parametrize("first", [-1.0, 1.0])
def test_an_element_that_is_stuck_on_one_draw_is_no_difference(first):
    generator = np.random.default_rng(0)
    given = np.append(first, generator.normal(size=63))
    ours, theirs = dropped_out(generator, given, 0.3), dropped_out(generator, given, 0.3)
    ours[:, 0] = first / 0.7
    assert differ(ours, theirs, RTOL)
    assert not differ(ours, theirs, RTOL, stuck_share=0.05)


@pytest.mark.parametrize(("ratio", "wrong"), [(0.1, 0.11), (0.3, 0.35), (0.5, 0.4)])
def test_another_ratio_of_dropout_is_one_all_the_same(ratio, wrong):
    generator = np.random.default_rng(0)
    given = generator.normal(size=64)
    assert differ(dropped_out(generator, given, wrong), dropped_out(generator, given, ratio), RTOL, stuck_share=0.05)
