"""XGBoost and LightGBM models, exported by onnxmltools: native Boosters, estimators, and steps of a pipeline."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Protocol

import numpy as np

from ... import protos, registry, values
from ...failures import ExportError, Misconfigured
from ...protocol import Column, DeclaredInput, Description, Feed, Json, OpSource, Ref, TreePath, TreeRow
from ...recording import Recording
from .. import Context, ExportFacts, ExportRequest, arrays, converted

LIBRARIES = {"xgboost": ".sources.boosters.xgb", "lightgbm": ".sources.boosters.lgb"}
INPUT = "X"


class Ensemble(Protocol):
    """One model of either library. Its module also has `wrap(model)`, and `register(kind)` for skl2onnx."""

    model: Any
    width: int  # the number of features
    columns: list[str]  # their names, if it was given any

    def categories(self) -> dict[int, int]:
        """How many there are, for each feature that holds categories."""

    def labels(self, column: int) -> list[Any] | None:
        """What that feature's codes stood for in the DataFrame that it was fitted on."""

    def answers(self, table: Any) -> list[Any]:
        """As the export has them: a prediction, or a label and then probabilities."""

    def convert(self, settings: Json) -> Any:
        """A ModelProto."""

    def paths(self, row: Any) -> list[TreePath]:
        """`row` is a table of one row."""


class BoosterSource:
    def __init__(self, framework: str, ensemble: Ensemble, context: Context) -> None:
        self.framework, self.ensemble, self.store = framework, ensemble, context.store
        self.model = ensemble.model
        self._feeds: dict[int, Feed] = {}  # by recording

    def describe(self) -> Description:
        # Every split has a side for a gap.
        columns: list[Column] = [{"position": position, "takes_nan": True} for position in range(self.ensemble.width)]
        for position, count in self.ensemble.categories().items():
            columns[position]["values"] = list(range(count))
        inputs: dict[str, DeclaredInput] = {INPUT: {"shape": ["batch", self.ensemble.width]}}
        return {"framework": self.framework, "lenient": True, "inputs": inputs, "fitted_on": columns}

    def conform(self, sample: Any) -> Any:
        """The export takes one matrix of floats, in which a category is its code."""
        if not hasattr(sample, "columns"):
            return sample
        given = {str(name): name for name in sample.columns}
        names = list(given)
        if self.ensemble.columns and set(self.ensemble.columns) <= set(names):
            names = self.ensemble.columns
        columns = [self._numbers(sample[given[name]], position) for position, name in enumerate(names)]
        return {INPUT: np.column_stack(columns)}

    def run(self, feed: Feed) -> list[Ref]:
        return [self.store.save(answer) for answer in as_exported(self.ensemble.answers(self._table(feed)))]

    def record(self, feed: Feed, recording: Recording) -> None:
        recording.inputs = {name: recording.tensor(ref) for name, ref in feed.items()}
        recording.outputs = [recording.tensor(ref) for ref in self.run(feed)]
        recording.op(self._source(), list(recording.inputs.values()), recording.outputs)
        self._feeds[recording.key] = feed

    def tree_paths(self, request: TreeRow) -> list[TreePath] | None:
        row = request["row"]
        return self.ensemble.paths(self._table(self._feeds[request["recording"]])[row : row + 1])

    def export(self, request: ExportRequest) -> ExportFacts:
        from onnxmltools.convert.common.data_types import FloatTensorType, Int64TensorType

        if len(request.feed) != 1:
            raise Misconfigured(f"onnxmltools exports one input, and the sample has {', '.join(request.feed)}")
        ((name, ref),) = request.feed.items()
        kind = Int64TensorType if values.load(ref).dtype.kind in "iu" else FloatTensorType
        settings = {"initial_types": [(name, kind([None, self.ensemble.width]))], "target_opset": request.opset}
        model = self.ensemble.convert({"name": self.framework, **settings, **request.options})
        converted.keep_outputs(model, request.outputs, "onnxmltools")
        protos.save(model, request.path)
        return converted.facts(model, request.opset)

    def blame(self, error: Exception) -> ExportError:
        return ExportError([self._source()], "translation")

    def lend(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        return self.model, arrays.loaded(feed)

    def _source(self) -> OpSource:
        return {"op": type(self.model).__name__}

    def _table(self, feed: Feed) -> Any:
        table = np.column_stack(list(arrays.loaded(feed).values()))
        if table.shape[1] != self.ensemble.width:
            raise Misconfigured(f"the model has {self.ensemble.width} features, and the sample {table.shape[1]}")
        return table

    def _numbers(self, column: Any, position: int) -> Any:
        labels = self.ensemble.labels(position)
        if labels is not None:
            column = column.astype("category").cat.set_categories(labels)
        if hasattr(column, "cat"):
            codes = np.asarray(column.cat.codes, np.float32)
            return np.where(codes < 0, np.float32("nan"), codes)
        try:
            return column.to_numpy(np.float32, na_value=np.nan)
        except ValueError:
            raise Misconfigured(f"the column {column.name} holds neither numbers nor categories") from None


def library_of(estimator: Any) -> ModuleType | None:
    """The module here for a step of a pipeline, if that is a booster. Neither library is imported for the question."""
    for kind in type(estimator).__mro__:
        if module := LIBRARIES.get(kind.__module__.partition(".")[0]):
            return registry.load(module)
    return None


def as_exported(answers: list[Any]) -> list[Any]:
    """A label in ONNX is a text or an int64, also for classes that were truth values or whole floats."""
    labels, *scores = map(np.asarray, answers)
    if scores and labels.dtype.kind in "biuf" and (labels == labels.astype(np.int64)).all():
        labels = labels.astype(np.int64)
    return [labels, *scores]


def with_label(probabilities: Any) -> list[Any]:
    """A native Booster gives no label, and for two classes only the second's probability."""
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return [probabilities.argmax(axis=1), probabilities]


def register_with_skl2onnx(kind: type, converter: Any) -> None:
    """Unless the user's own code has registered one."""
    from skl2onnx import _supported_operators, update_registered_converter
    from skl2onnx.common import shape_calculator

    if kind in _supported_operators.sklearn_operator_name_map:
        return
    if not hasattr(kind, "predict_proba"):
        update_registered_converter(kind, kind.__name__, _regressor_shapes, converter)
        return
    shapes = shape_calculator.calculate_linear_classifier_output_shapes
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    update_registered_converter(kind, kind.__name__, shapes, converter, options=options)


def _regressor_shapes(operator: Any) -> None:
    """skl2onnx's own allows for one target only."""
    from skl2onnx.common.data_types import FloatTensorType

    operator.outputs[0].type = FloatTensorType([operator.inputs[0].get_first_dimension(), None])
