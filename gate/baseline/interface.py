"""Changes to what a program must know to load and call a file: its inputs, outputs, opsets and IR version."""

from collections.abc import Iterator, Sequence

from gate.model.result import Change, File, Port


def changes(before: File, now: File) -> Iterator[Change]:
    yield from _ports("input", before.inputs, now.inputs)
    yield from _ports("output", before.outputs, now.outputs)
    yield from _opsets(before.opsets, now.opsets)
    if now.ir_version != before.ir_version:
        message = f"the IR version went from {before.ir_version} to {now.ir_version}"
        yield Change(message, breaking=now.ir_version > before.ir_version)


def _ports(role: str, before: Sequence[Port], now: Sequence[Port]) -> Iterator[Change]:
    places = {port.name: place for place, port in enumerate(now)}
    old_names = {port.name for port in before}
    added = {place: port for place, port in enumerate(now) if port.name not in old_names}
    for place, old in enumerate(before):
        title = f"the {role} '{old.name}'"
        if old.name in places:
            new = now[places[old.name]]
            if places[old.name] != place and not old.has_default:  # those are only ever fed by name
                yield Change(f"{title} moved from position {place} to {places[old.name]}", breaking=True)
        elif place in added:
            new = added.pop(place)
            yield Change(f"{title} was renamed to '{new.name}'", breaking=True)
        else:
            yield Change(f"{title} was removed", breaking=True)
            continue
        yield from _port(role, old, new)
    for port in added.values():
        if role == "input" and _is_required(port):
            yield Change(f"the input '{port.name}' is new, and required", breaking=True)
        else:
            yield Change(f"the {role} '{port.name}' is new")


def _is_required(port: Port) -> bool:
    return not port.has_default and not port.type.startswith("optional")


def _port(role: str, old: Port, new: Port) -> Iterator[Change]:
    title = f"the {role} '{new.name}'"
    if new.type != old.type:
        yield Change(f"{title} changed its type from {old.type} to {new.type}", breaking=True)
    if old.has_default and not new.has_default:
        yield Change(f"{title} lost its default, and is now required", breaking=True)
    if new.has_default and not old.has_default:
        yield Change(f"{title} now has a default")
    if new.shape == old.shape:
        return
    reshaped = f"{title} changed its shape from {_shown(old)} to {_shown(new)}"
    if old.shape is None:  # an input of any rank took more, and an output only says more of itself now
        yield Change(reshaped, breaking=role == "input")
    elif new.shape is None:
        yield Change(reshaped)
    elif len(new.shape) != len(old.shape):
        yield Change(reshaped, breaking=True)
    else:
        fixed = [axis for axis, size in enumerate(new.shape) if isinstance(size, int) and size != old.shape[axis]]
        if frozen := [str(axis) for axis in fixed if not isinstance(old.shape[axis], int)]:
            reshaped += f": axis {', '.join(frozen)} is no longer dynamic"
        yield Change(reshaped, breaking=bool(fixed))


def _shown(port: Port) -> str:
    if port.shape is None:
        return "any"
    return f"[{','.join('?' if size is None else str(size) for size in port.shape)}]"


def _opsets(before: dict[str, int], now: dict[str, int]) -> Iterator[Change]:
    for domain, version in now.items():
        if domain not in before:
            yield Change(f"the operator domain {domain} is new, at opset {version}", breaking=True)
        elif version != before[domain]:
            message = f"the opset of {domain} went from {before[domain]} to {version}"
            yield Change(message, breaking=version > before[domain])
    for domain in before:
        if domain not in now:
            yield Change(f"the operator domain {domain} is no longer needed")
