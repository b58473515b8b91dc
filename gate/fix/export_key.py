"""Write a setting under a model's `export` key, and leave the rest of the config's text as it is."""

import json
from typing import Any

import yaml

from gate.fix.change import Change, Edit
from gate.fix.settings import Setting
from gate.model.plan import Model

BYTE_ORDER_MARK = "\ufeff"


def change(file: str, text: str, model: Model, setting: Setting) -> Change | None:
    """None where the text has no place of this model's own for it, as where it is an alias."""
    options: dict[str, Any] = {} if setting.optimize is None else {"optimize": setting.optimize}
    keys: dict[str, Any] = {"exporter": setting.exporter, "opset": setting.opset}
    if setting.exporter and "dynamo" in model.export.options:
        options["dynamo"] = keys.pop("exporter") == "dynamo"
    if setting.opset and "opset_version" in model.export.options:
        options["opset_version"] = keys.pop("opset")
    export = {key: value for key, value in (keys | {"options": options}).items() if value}
    root = yaml.compose(text, yaml.SafeLoader)
    entry = _own(_own(root, "models"), model.base or model.name)
    if not isinstance(entry, yaml.MappingNode):
        return None
    return Change(f"{setting.title}, in {file}", tuple(_Editor(file, text).merge(entry, {"export": export})))


class _Editor:
    def __init__(self, file: str, text: str) -> None:
        self._file, self._text = file, text

    def merge(self, mapping: yaml.MappingNode, values: dict[str, Any]) -> list[Edit]:
        edits, missing = [], {}
        for key, value in values.items():
            node = _own(mapping, key)
            if node is None:
                missing[key] = value
            elif isinstance(node, yaml.MappingNode) and isinstance(value, dict):
                edits += self.merge(node, value)
            else:
                space = " " if node.start_mark.index == node.end_mark.index else ""  # a key without a value
                edits.append(Edit(self._file, node.start_mark.index, node.end_mark.index, space + self._flow(value)))
        return [*edits, self._addition(mapping, missing)] if missing else edits

    def _addition(self, mapping: yaml.MappingNode, values: dict[str, Any]) -> Edit:
        entries = [self._flow({key: value})[1:-1] for key, value in values.items()]
        if mapping.flow_style:
            at = self._text.index("{", mapping.start_mark.index) + 1
            return Edit(self._file, at, at, ", ".join(entries) + (", " if mapping.value else ""))
        key = mapping.value[-1][0]
        indent, at = " " * key.start_mark.column, key.start_mark.index
        return Edit(self._file, at, at, "".join(f"{entry}\n{indent}" for entry in entries))

    def _flow(self, value: Any) -> str:
        """A config that is written as JSON stays JSON."""
        text = json.dumps(value)
        return text if self._text.lstrip(BYTE_ORDER_MARK).lstrip().startswith("{") else text.replace('"', "")


def _own(mapping: yaml.Node | None, name: str) -> yaml.Node | None:
    if not isinstance(mapping, yaml.MappingNode):
        return None
    return next((value for key, value in mapping.value if key.value == name), None)
