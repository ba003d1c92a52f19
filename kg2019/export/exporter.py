"""Export of a trained network: its weights, float32 graphs and, if the validation score holds, int8 graphs."""

import logging
from collections.abc import Sequence
from random import Random
from typing import Any, ClassVar, Protocol

import numpy as np
import onnx

from kg2019.config.base import CommonSettings
from kg2019.engine.backend import keras
from kg2019.engine.weights import dump_weights, load_weights
from kg2019.export.conversion import convert_to_onnx, serialize_graph
from kg2019.export.optimization import optimize_graph
from kg2019.export.quantization import quantize_graph
from kg2019.export.subgraphs import join_subgraphs, split_subgraphs
from kg2019.inference.onnx_session import OnnxSession
from kg2019.storage.model_directory import WEIGHTS, get_graph_filenames
from kg2019.types import Arrays, Runner

log = logging.getLogger(__name__)
_MAX_INT8_SCORE_DROPS = {False: 0.003, True: 0.004}  # by `float_residual`, with the faster variant first
_MIN_LABELS_FOR_INT8 = 100  # held-out labels; fewer cannot measure the quantization error
_CALIBRATION_CHARACTERS = 12_000


class ExportTask(Protocol):
    """The members of a training task that the exporter uses."""

    metric: ClassVar[str]
    parts: ClassVar[Sequence[str]]

    @property
    def settings(self) -> CommonSettings: ...
    @property
    def examples(self) -> Sequence[Any]: ...
    def evaluate(self, runners: Sequence[Runner]) -> dict[str, float]: ...
    def run_calibration(self, runners: Sequence[Runner], texts: Sequence[str]) -> None: ...
    def count_validation_labels(self) -> int: ...


def export_network(
    network: keras.Model, parts: Sequence[keras.Model], task: ExportTask
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the config entries `int8` and `scores`, and the content of each file by name."""
    int8_setting = task.settings.int8
    files = {WEIGHTS: dump_weights(network)}
    load_weights(network, files[WEIGHTS])  # the graphs are computed from the rounded weights

    def open_graphs(graph: onnx.ModelProto, int8: bool) -> list[OnnxSession]:
        subgraphs = split_subgraphs(graph) if len(parts) > 1 else [graph]
        serialized = [serialize_graph(subgraph, files[WEIGHTS]) for subgraph in subgraphs]
        files.update(zip(get_graph_filenames(task.parts, int8), serialized, strict=True))
        return [OnnxSession(content, files[WEIGHTS]) for content in serialized]

    graph = build_graph(parts)
    scores = {"float32": task.evaluate(sessions := open_graphs(graph, int8=False))}
    feeds, int8 = [], False
    if int8_setting or (int8_setting is None and task.count_validation_labels() >= _MIN_LABELS_FOR_INT8):
        feeds = _collect_calibration_inputs(task, graph, sessions)
    for float_residual, max_drop in _MAX_INT8_SCORE_DROPS.items() if feeds else ():
        scores["int8"] = task.evaluate(open_graphs(quantize_graph(graph, feeds, float_residual), int8=True))
        float32_score, int8_score = (score[task.metric.lower()] for score in scores.values())
        message = "%s is %.4f in float32 and %.4f in int8%s."
        suffix = " with a float32 residual stream" * float_residual
        log.info(message, task.metric.capitalize(), float32_score, int8_score, suffix)
        if int8 := float32_score - int8_score <= max_drop or bool(float_residual and int8_setting):
            break
    if not int8:
        log.info("This model will predict in float32.")
        files = {
            name: content for name, content in files.items() if name not in get_graph_filenames(task.parts, int8=True)
        }
    return {"int8": int8, "scores": scores}, files


def build_graph(parts: Sequence[keras.Model]) -> onnx.ModelProto:
    """Return one float32 graph. Two parts are joined and optimized, and `split_subgraphs` separates them again."""
    graphs = [convert_to_onnx(part) for part in parts]
    return optimize_graph(join_subgraphs(*graphs)) if len(graphs) > 1 else graphs[0]


class _RecordingSession:
    def __init__(self, session: OnnxSession, calls: list[Arrays]) -> None:
        self.input_names, self._session, self._calls = session.input_names, session, calls

    def __call__(self, inputs: Arrays) -> Arrays:
        self._calls.append(inputs)
        return self._session(inputs)


def _collect_calibration_inputs(
    task: ExportTask, graph: onnx.ModelProto, sessions: Sequence[OnnxSession]
) -> list[Arrays]:
    """Record the inputs of `graph` while its subgraphs, `sessions`, predict a sample of the training rows."""
    texts = [example.text for example in task.examples]
    Random(task.settings.seed).shuffle(texts)
    sample_size = np.cumsum([len(text) for text in texts]).searchsorted(_CALIBRATION_CHARACTERS) + 1
    calls: list[Arrays] = []
    for text in texts[:sample_size]:  # one per batch, so that `rows` indexes the batch, not only texts with a subject
        task.run_calibration([_RecordingSession(session, calls) for session in sessions], [text])
    feeds: list[Arrays] = []
    feed: Arrays = {}
    for inputs in calls:
        feed |= inputs
        if sessions[-1].input_names == inputs.keys():
            feeds.append({source.name: feed[source.name] for source in graph.graph.input})
    return feeds
