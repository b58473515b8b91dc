"""Two certain signs that a script exports something else than the model that it means to."""

from collections.abc import Iterator, Sequence

from gate.judge.command.visits import Visitor
from gate.judge.execute.trace import source_from
from gate.judge.observe import refused
from gate.model.result import Op, Source
from gate.worker import protocol
from gate.worker.command import messages
from gate.worker.command.messages import Leaf

IN_ORDER = "Pass the example's arguments by keyword, and list input_names in the order of forward's parameters."
LOAD_IT = "Rename the checkpoint's keys to the model's, and load it with strict=True."


def find(visitor: Visitor, names: Sequence[str | None], feed: protocol.Feed) -> list[Op]:
    """`names` are those of the example's leaves in the file. Raises Stop."""
    caught = visitor.caught
    found = list(_misnamed_inputs(caught["leaves"], names, caught.get("parameters", [])))
    missed = visitor.insist(messages.MISSED_WEIGHTS, protocol.WithFeed(feed=feed), "build", "running the original")
    if missed:
        first, *others = missed
        more = f", like {len(others):,} more," if others else ""
        reason = (
            f"the weight '{first['name']}'{more} is exported as it was initialized: "
            f"the load missed it, and left the checkpoint's '{first['unused']}' of the same shape unused"
        )
        found.append(refused.as_op((source_from(first["source"]),), reason, None, LOAD_IT))
    return found


def _misnamed_inputs(leaves: Sequence[Leaf], names: Sequence[str | None], parameters: Sequence[str]) -> Iterator[Op]:
    given = {leaf["place"].partition(".")[0] for leaf in leaves if not leaf["is_number"]}
    for leaf, name in zip(leaves, names, strict=True):
        place = leaf["place"]
        if leaf["may_be_dropped"] and name != leaf["name"]:  # the tracer has made it up, from any variable
            continue
        if not name or name == place or name not in parameters or place not in parameters:
            continue
        is_a_variant = name not in given and (name in place or place in name)  # as `input_ids` of `decoder_input_ids`
        if not is_a_variant:
            reason = f"the file's input '{name}' is passed to forward as '{place}', though forward has a '{name}'"
            yield refused.as_op((Source("forward", name),), reason, None, IN_ORDER)
