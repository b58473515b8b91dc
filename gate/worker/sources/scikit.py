"""Fitted scikit-learn estimators and pipelines, exported by skl2onnx and judged step by step."""

from __future__ import annotations

import inspect
import math
from typing import Any, Iterator, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from .. import protos, values
from ..failures import ExportError, Misconfigured, frames_of
from ..pairing import pair_names
from ..protocol import Description, Feed, Json, OpSource, Ref, TreePath, TreeRow
from ..recording import Recording
from . import Context, ExportFacts, ExportRequest, converted, fitted, scikit_answers
from .boosters import source as boosters

ML_OPSET_OF_BOOSTERS = 3  # from 5 on, the tree ops that their converters write are gone


class Part(NamedTuple):
    """A step directly inside a composite estimator."""

    name: str  # as `set_params` spells it
    estimator: Any
    columns: Any  # those that it is given; None for all


class ScikitSource:
    def __init__(self, model: Any, context: Context) -> None:
        self.model, self.store = model, context.store
        self.needs_float64 = False  # fitted on it, KMeans and a few others take nothing else
        self.columns = [str(name) for name in getattr(model, "feature_names_in_", ())]
        self._boosters: dict[tuple[int, int], tuple[Any, Any]] = {}  # by recording and op: the step and its input
        self._options: Json = {}

    def follow_options(self, options: Json) -> None:
        self._options = scikit_answers.options_of(self.model, options)

    def describe(self) -> Description:
        about: Description = {"framework": "sklearn", "lenient": True}
        about["fitted_on"] = fitted.columns_of(self.model)
        if not self.columns and hasattr(self.model, "n_features_in_"):  # columns may be text: only samples tell
            about["inputs"] = {"X": {"shape": ["batch", int(self.model.n_features_in_)]}}
        return about

    def run(self, feed: Feed) -> list[Ref]:
        try:
            return [self._save(result) for result in self._answers(self.model, self._table(feed))]
        except ValueError as error:
            if self.needs_float64 or "Buffer dtype mismatch" not in str(error):
                raise
        self.needs_float64 = True
        return self.run(feed)

    def record(self, feed: Feed, recording: Recording) -> None:
        recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
        given = list(recording.inputs.values())
        _, recording.outputs = self._record(recording, self.model, None, self._table(feed), given, final=True)

    def export(self, request: ExportRequest) -> ExportFacts:
        import skl2onnx

        # An option that convert_sklearn has no parameter for is one for the converters, such as `zipmap`.
        parameters = inspect.signature(skl2onnx.convert_sklearn).parameters
        for_converters = {key: value for key, value in request.options.items() if key not in parameters}
        for_exporter = {key: value for key, value in request.options.items() if key in parameters}
        settings: Json = {
            "initial_types": _initial_types(request.feed),
            "target_opset": request.opset,
            "options": for_converters or None,
            **for_exporter,
        }
        if self._register_boosters() and not isinstance(settings["target_opset"], dict):
            opset = settings["target_opset"] or skl2onnx.get_latest_tested_opset_version()
            settings["target_opset"] = {"": opset, "ai.onnx.ml": ML_OPSET_OF_BOOSTERS}
        model = skl2onnx.convert_sklearn(self.model, **settings)
        converted.keep_outputs(model, request.outputs, "skl2onnx")
        protos.save(model, request.path)
        return converted.facts(model, request.opset)

    def blame(self, error: Exception) -> ExportError:
        steps = list(_steps(self.model, None))
        for frame, _ in frames_of(error):
            held = [getattr(value, "raw_operator", None) for value in frame.f_locals.values()]
            for name, step in steps:
                if any(step is each for each in held):
                    return ExportError([_source(step, name)], "translation")
        named = [_source(step, name) for name, step in steps if type(step).__name__ in str(error)]
        return ExportError(named[-1:], "translation")

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, {name: np.array(values.load(ref)) for name, ref in feed.items()}

    def tree_paths(self, request: TreeRow) -> list[TreePath] | None:
        step, data = self._boosters.get((request["recording"], request["op"]), (None, None))
        library = boosters.library_of(step)
        if library is None:
            return None
        paths: list[TreePath] = library.wrap(step).paths(_safe_indexing(data, [request["row"]]))
        return paths

    def _answers(self, model: Any, data: Any) -> list[Any]:
        answers = scikit_answers.of(model, data, self._options)
        is_booster = boosters.library_of(model[-1] if isinstance(model, Pipeline) else model)
        return boosters.as_exported(answers) if is_booster and hasattr(model, "predict") else answers

    def _register_boosters(self) -> bool:
        """skl2onnx has no converters for them. Returns whether there are any."""
        libraries = {type(each): boosters.library_of(each) for each in _estimators(self.model)}
        for kind, library in libraries.items():
            if library:
                library.register(kind)
        return any(libraries.values())

    def _table(self, feed: Feed) -> Any:
        """One array, or a DataFrame with a column for each input."""
        arrays = {name: np.array(values.load(ref)) for name, ref in feed.items()}
        if self.needs_float64:
            arrays.update({name: each.astype(np.float64) for name, each in arrays.items() if each.dtype.kind == "f"})
        if len(arrays) == 1 and not self.columns:
            (only,) = arrays.values()
            is_documents = any(hasattr(step, "vocabulary_") for _, step in _steps(self.model, None))
            if is_documents:  # a text vectorizer takes a flat list
                return only.reshape(-1)
            return only
        if not self.columns:
            return np.column_stack(list(arrays.values()))
        import pandas

        columns = _columns(arrays)
        paired = pair_names(self.columns, columns)
        if paired is None:
            raise Misconfigured(
                f"the model was fitted on {', '.join(self.columns)}; the sample has {', '.join(arrays)}"
            )
        return pandas.DataFrame({ours: columns[theirs] for ours, theirs in paired.items()})

    def _save(self, data: Any) -> Ref:
        if isinstance(data, list):  # the probabilities of several targets
            return self.store.save(data)
        if hasattr(data, "toarray"):  # a sparse matrix
            data = data.toarray()
        array = np.asarray(data)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(np.float64)
        return self.store.save(array)

    def _record(
        self, recording: Recording, step: Any, name: str | None, data: Any, given: list[int], final: bool = False
    ) -> tuple[Any, list[int]]:
        """Returns what the step gives, and the recorded tensors that hold it."""
        parts = list(_parts(step, name))
        if isinstance(step, Pipeline) and parts:
            for part in parts:
                is_final = final and part.estimator is step[-1]
                data, given = self._record(recording, part.estimator, part.name, data, given, is_final)
            return data, given
        branches = []
        for part in parts:
            selected, inputs = data, given
            if part.columns is not None:
                selected = _safe_indexing(data, part.columns, axis=1)
                inputs = [recording.tensor(self._save(selected))]
                recording.op(_source(step, name), given, inputs, view=True)
            _, branch = self._record(recording, part.estimator, part.name, selected, inputs)
            branches += branch
        results = self._answers(step, data) if final else [step.transform(data)]
        made = [recording.tensor(self._save(result)) for result in results]
        op = recording.op(_source(step, name), [*branches, *given], made)
        if boosters.library_of(step):
            self._boosters[recording.key, op] = step, data
        return results[0], made


def adopt(built: Any, context: Context) -> ScikitSource | None:
    if not isinstance(built, BaseEstimator):
        return None
    return ScikitSource(built, context)


def _initial_types(feed: Feed) -> list[tuple[str, Any]]:
    """Each input's type for skl2onnx, with a dynamic number of rows."""
    from skl2onnx.common.data_types import guess_data_type

    inputs = []
    for name, ref in feed.items():
        array = values.load(ref)
        if array.dtype == object:
            array = array.astype(str)
        _, declared = guess_data_type(array)[0]
        declared.shape = [None, *array.shape[1:]]
        inputs.append((name, declared))
    return inputs


def _columns(arrays: dict[str, Any]) -> dict[str, Any]:
    """An array of one column keeps its name."""
    columns = {}
    for name, array in arrays.items():
        table = array.reshape(len(array), math.prod(array.shape[1:]))
        if table.shape[1] == 1:
            columns[name] = table[:, 0]
        else:
            columns.update({f"{name}[{position}]": column for position, column in enumerate(table.T)})
    return columns


def _source(step: Any, name: str | None) -> OpSource:
    return {"op": type(step).__name__, "name": name}


def _members(step: Any) -> list[Part]:
    """As the composite lists them: under their own names, and with "drop" and "passthrough" among the estimators."""
    if isinstance(step, ColumnTransformer):
        return [Part(name, inner, columns) for name, inner, columns in step.transformers_ if np.size(columns)]
    if isinstance(step, Pipeline):
        return [Part(name, inner, None) for name, inner in step.steps]
    if isinstance(step, FeatureUnion):
        return [Part(name, inner, None) for name, inner in step.transformer_list]
    return []


def _parts(step: Any, name: str | None) -> Iterator[Part]:
    prefix = f"{name}__" if name else ""
    for member in _members(step):
        if isinstance(member.estimator, BaseEstimator):
            yield member._replace(name=prefix + member.name)


def _steps(step: Any, name: str | None) -> Iterator[tuple[str | None, Any]]:
    """The step and all inside it, outermost first."""
    yield name, step
    for part in _parts(step, name):
        yield from _steps(part.estimator, part.name)


def _estimators(model: Any) -> list[Any]:
    """Also those inside one that is judged as a single step, such as a stack or a grid search."""
    found = {}
    waiting = [model]
    while waiting:
        item = waiting.pop()
        if isinstance(item, BaseEstimator) and id(item) not in found:
            found[id(item)] = item
            waiting += vars(item).values()
        elif isinstance(item, (list, tuple)):
            waiting += item
    return list(found.values())
