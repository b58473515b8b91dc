"""Fitted scikit-learn estimators and pipelines, exported by skl2onnx and judged step by step."""

from __future__ import annotations

import inspect
from typing import Any, Iterator

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing

from .. import protos, values
from ..failures import ExportError, Misconfigured, frames_of
from ..frames import Json
from ..recording import Recording
from ..values import Ref
from . import Context, ExportRequest, Feed


class ScikitSource:
    def __init__(self, model: Any, context: Context) -> None:
        self.model, self.store = model, context.store
        self.columns = [str(name) for name in getattr(model, "feature_names_in_", ())]

    def describe(self) -> Json:
        about: Json = {"framework": "sklearn", "lenient": True}
        if not self.columns and hasattr(self.model, "n_features_in_"):  # columns may be text: only samples tell
            about["inputs"] = {"X": {"shape": ["batch", int(self.model.n_features_in_)]}}
        return about

    def run(self, feed: Feed) -> list[Ref]:
        return [self._save(result) for result in _answers(self.model, self._table(feed))]

    def record(self, feed: Feed, recording: Recording) -> None:
        recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
        given = list(recording.inputs.values())
        recording.outputs = self._record(recording, self.model, None, self._table(feed), given, final=True)[1]

    def export(self, request: ExportRequest) -> None:
        import skl2onnx
        from skl2onnx.common.data_types import guess_data_type

        inputs = []
        for name, ref in request.feed.items():
            array = values.load(ref)
            declared = guess_data_type(array.astype(str) if array.dtype == object else array)[0][1]
            declared.shape = [None, *array.shape[1:]]
            inputs.append((name, declared))
        own = inspect.signature(skl2onnx.convert_sklearn).parameters
        settings: Json = {"initial_types": inputs, "target_opset": request.opset}
        settings["options"] = {key: value for key, value in request.options.items() if key not in own} or None
        settings.update((key, value) for key, value in request.options.items() if key in own)
        model = skl2onnx.convert_sklearn(self.model, **settings)
        _keep_outputs(model.graph, request.outputs)
        for entry in model.opset_import:  # skl2onnx writes for the opset asked, then stamps the lowest that it can
            if request.opset and entry.domain == "":
                entry.version = max(entry.version, request.opset)
        protos.save(model, request.path)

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

    def _table(self, feed: Feed) -> Any:
        """One array, or a DataFrame with a column for each input."""
        arrays = {name: np.array(values.load(ref)) for name, ref in feed.items()}
        if len(arrays) == 1 and not self.columns:
            (only,) = arrays.values()
            is_documents = any(hasattr(step, "vocabulary_") for _, step in _steps(self.model, None))
            return only.reshape(-1) if is_documents else only
        if not self.columns:
            return np.column_stack(list(arrays.values()))
        import pandas

        if set(self.columns) <= arrays.keys():
            return pandas.DataFrame({name: arrays[name].reshape(-1) for name in self.columns})
        columns = [column for array in arrays.values() for column in array.reshape(len(array), -1).T]
        if len(columns) != len(self.columns):
            raise Misconfigured(
                f"the model was fitted on {', '.join(self.columns)}; the sample has {', '.join(arrays)}"
            )
        return pandas.DataFrame(dict(zip(self.columns, columns)))

    def _save(self, data: Any) -> Ref:
        if isinstance(data, list):  # the probabilities of several targets
            return self.store.save(data)
        array = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
        if array.dtype == object and not any(isinstance(item, str) for item in array.flat):
            array = array.astype(np.float64)
        return self.store.save(array)

    def _record(
        self, recording: Recording, step: Any, name: str | None, data: Any, given: list[int], final: bool = False
    ) -> tuple[Any, list[int]]:
        """Returns what the step gives, and the recorded tensors that hold it."""
        parts = list(_parts(step, name))
        if isinstance(step, Pipeline) and parts:
            for inner_name, inner, _ in parts:
                data, given = self._record(recording, inner, inner_name, data, given, final and inner is step[-1])
            return data, given
        branches = []
        for inner_name, inner, columns in parts:
            selected, inputs = data, given
            if columns is not None:
                selected = _safe_indexing(data, columns, axis=1)
                inputs = [recording.tensor(self._save(selected))]
                recording.op(_source(step, name), given, inputs, view=True)
            branches += self._record(recording, inner, inner_name, selected, inputs)[1]
        results = _answers(step, data) if final else [step.transform(data)]
        made = [recording.tensor(self._save(result)) for result in results]
        recording.op(_source(step, name), [*branches, *given], made)
        return results[0], made


def adopt(built: Any, context: Context) -> ScikitSource | None:
    return ScikitSource(built, context) if isinstance(built, BaseEstimator) else None


def _answers(model: Any, data: Any) -> list[Any]:
    if not hasattr(model, "predict"):
        return [model.transform(data)]
    return [model.predict(data), *([model.predict_proba(data)] if hasattr(model, "predict_proba") else [])]


def _source(step: Any, name: str | None) -> Json:
    return {"op": type(step).__name__, "name": name}


def _parts(step: Any, name: str | None) -> Iterator[tuple[str, Any, Any]]:
    """The steps directly inside a composite, with their names as `set_params` spells them, and their columns."""
    if isinstance(step, ColumnTransformer):
        parts = [part for part in step.transformers_ if np.size(part[2])]
    elif isinstance(step, (Pipeline, FeatureUnion)):
        parts = [(*part, None) for part in (step.steps if isinstance(step, Pipeline) else step.transformer_list)]
    else:
        parts = []
    for own, inner, columns in parts:
        if isinstance(inner, BaseEstimator):
            yield f"{name}__{own}" if name else own, inner, columns


def _steps(step: Any, name: str | None) -> Iterator[tuple[str | None, Any]]:
    yield name, step
    for inner_name, inner, _ in _parts(step, name):
        yield from _steps(inner, inner_name)


def _keep_outputs(graph: Any, names: list[str | None]) -> None:
    """skl2onnx adds scores that the estimator's `predict` has no counterpart for."""
    if len(graph.output) < len(names):
        return
    for position in reversed(range(len(graph.output))):
        if position >= len(names) or not names[position]:
            del graph.output[position]
    needed = {output.name for output in graph.output}
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # a subgraph may read any tensor
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)
