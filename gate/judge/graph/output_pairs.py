"""Which output of a file stands for which of the original's."""

from collections.abc import Mapping, Sequence

from gate.judge.stop import Stop

Naming = Sequence[str | None]  # for each of the original's outputs


def pair_outputs(names: Naming, own_names: Sequence[Naming], in_file: Sequence[str]) -> dict[int, int]:
    """The position of each kept output in the original, to that in the file. Empty where their numbers differ.

    `names` has None for an output that is dropped. `own_names` are those that pair, the most binding first.
    """
    kept = [position for position, name in enumerate(names) if name]
    if len(in_file) not in (len(kept), len(names)):
        return {}
    present = kept
    if len(in_file) == len(names):
        present = list(range(len(names)))
    by_order = {position: place for place, position in enumerate(present)}
    by_name = _by_name(own_names, in_file, by_order)
    if by_name.items() <= by_order.items():
        return {position: by_order[position] for position in kept}
    unpaired = [position for position in present if position not in by_name]
    spare = [place for place in range(len(in_file)) if place not in by_name.values()]
    if len(unpaired) == len(spare) == 1:
        by_name[unpaired[0]] = spare[0]
    missing = ", ".join(names[position] or "" for position in kept if position not in by_name)
    if not missing:
        return {position: by_name[position] for position in kept}
    has = f"the file has the outputs {', '.join(in_file)}"
    if len(spare) < len(unpaired):
        raise Stop("outputs", f"{has}, and lacks {missing}. Export it, or drop it with null under 'outputs'")
    why = "the names that both sides have are in another order"
    raise Stop("outputs", f"{has}. None can be paired with {missing}, as {why}. Name them under 'outputs'", "error")


def _by_name(own_names: Sequence[Naming], in_file: Sequence[str], by_order: Mapping[int, int]) -> dict[int, int]:
    paired: dict[int, int] = {}
    for naming in own_names:
        for position, name in enumerate(naming):
            places = [place for place, theirs in enumerate(in_file) if theirs == name and place not in paired.values()]
            if position in paired or not places:
                continue
            paired[position] = places[0]
            if by_order.get(position) in places:  # a graph may list one tensor twice
                paired[position] = by_order[position]
    return paired
