"""One input of a model, with the original's answer."""

from dataclasses import dataclass

from gate.judge.decide.observation import Origin
from gate.worker.protocol import Feed, Ref


@dataclass(frozen=True)
class Sample:
    label: str  # unique among a model's samples
    feed: Feed
    outputs: list[Ref]  # the original's; none where it could not run
    fixed: frozenset[str] = frozenset()  # the inputs that have only one value in the whole domain
    origin: Origin = "sample"
