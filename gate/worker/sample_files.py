"""Files of samples that only the project's own libraries can read. Nothing in them is ever unpickled freely."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any, Callable

from . import registry, sample_names
from .failures import Misconfigured

MOST_ROWS = 4096  # of a table


def read(name: str, folder: str, notes: list[str]) -> Any:
    """What the file holds, as a `samples` function would return it."""
    suffix = os.path.splitext(name)[1].lower()
    try:
        library = importlib.import_module(registry.SAMPLE_READERS[suffix])
        made = READERS[suffix](library, os.path.join(folder, name))
    except ImportError as error:
        raise Misconfigured(f"reading it needs a package that the project lacks: {error}") from None
    except Exception as error:  # each library has errors of its own
        cause = str(error).strip().partition("\n")[0]
        if suffix in (".pt", ".pth") and "eights" in cause:
            cause = "it holds more than tensors, lists and dicts, and is not unpickled. Save only those"
        raise Misconfigured(f"it cannot be read: {cause}") from None
    if not hasattr(made, "columns"):
        return made
    made = made.dropna(how="all").rename(columns=lambda column: str(column).strip())
    if not len(made):
        raise Misconfigured("it has no rows")
    if len(made) > MOST_ROWS:
        notes.append(f"the sample {name} is cut to its first {MOST_ROWS:,} rows")
    # pandas writes its index unasked, and reads it back under such a name.
    return made[[column for column in made.columns if not str(column).startswith("Unnamed: ")]][:MOST_ROWS]


def as_matrix(table: Any, names: list[str], notes: list[str]) -> Any:
    """The numbers of a table as one array, unless the model has inputs of the columns' names."""
    columns = [column for column in table.columns if column.lower() not in sample_names.TARGETS] or list(table.columns)
    numeric = [column for column in columns if table[column].dtype.kind in "biuf"]
    is_by_name = len(names) > 1 or any(name in table.columns for name in names)
    if is_by_name:
        return table
    for column in (each for each in columns if each not in numeric):
        _refuse_stray_text(table[column])
    if not numeric:
        return table
    if extra := [str(column) for column in table.columns if column not in numeric]:
        notes.append(sample_names.left_out(extra))
    return table[numeric].to_numpy()


def _refuse_stray_text(column: Any) -> None:
    """One such cell would make a column of numbers count as text, and be left out."""
    is_text = sys.modules["pandas"].to_numeric(column, errors="coerce").isna() & column.notna()
    if 0 < is_text.mean() <= 0.5:
        row = int(is_text.to_numpy().argmax()) + 1
        raise Misconfigured(f"the column '{column.name}' holds numbers, and text in row {row} after the header")


def _csv(pandas: Any, path: str) -> Any:
    """The header tells the separator."""
    with open(path, "rb") as file:
        header = file.readline()
    separator = max(",;\t", key=lambda each: header.count(each.encode()))
    return pandas.read_csv(path, sep=separator, skipinitialspace=True)


def _safetensors(library: Any, path: str) -> Any:
    return importlib.import_module(f"{library.__name__}.numpy").load_file(path)


def _torch(library: Any, path: str) -> Any:
    return library.load(path, map_location="cpu", weights_only=True)


READERS: dict[str, Callable[[Any, str], Any]] = {
    ".pt": _torch,
    ".pth": _torch,
    ".safetensors": _safetensors,
    ".csv": _csv,
    ".tsv": _csv,
    ".parquet": lambda pandas, path: pandas.read_parquet(path),
}
