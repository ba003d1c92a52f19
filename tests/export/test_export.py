"""The exported graphs against Keras, and int8 against float32."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import safetensors.numpy
from support import SENTENCES

import kg2019
from kg2019.config.base import MAX_WINDOW
from kg2019.engine.backend import keras
from kg2019.engine.backend.tensorflow import compile_runner
from kg2019.engine.partitioning import split_network
from kg2019.engine.weights import dump_weights, load_weights
from kg2019.export import exporter
from kg2019.export.conversion import serialize_graph
from kg2019.export.exporter import build_graph, export_network
from kg2019.export.quantization import quantize_graph
from kg2019.export.subgraphs import split_subgraphs
from kg2019.inference.onnx_session import OnnxSession
from kg2019.text.bucketing import Batch
from kg2019.text.vocabulary import Vocabulary
from kg2019.triples import network
from kg2019.triples.inference.scorers import SUBJECT_INPUTS, NetworkScorer
from kg2019.triples.settings import Settings

SMALL = Settings(dilations=(2,), word_vectors=False, subject_encoder="ends")
VOCABULARY = Vocabulary("".join(sorted(set("".join(SENTENCES)))), None, "jieba")
ROWS = np.array([0, 0, 1, 6, 6])  # the other texts have no subject
LENGTHS = 1, 2, 3, 21, MAX_WINDOW


def make_batch(length):
    """Texts of one length, and subjects in the interior and at both edges."""
    first, last = np.minimum([[1, 5, 1, 0, length], [4, 7, 4, 0, length]], length - 1)
    return [(text * length)[:length] for text in SENTENCES[:7]], first, last


def compute_pointers(scorer, length, min_probability=0):
    texts, first, last = make_batch(length)
    subjects, state = scorer.encode(Batch(texts, length), min_probability)
    return [*subjects, *scorer.score_objects(state, ROWS, first, last)]


def compute_reference_pointers(model, vocabulary, length):
    """The same probabilities from the unpartitioned Keras model, run once per subject on padded texts."""
    texts, first, last = make_batch(length)
    inputs = vocabulary.inputs(texts, padded_length := min(length + 3, MAX_WINDOW))
    rows = np.r_[: len(texts), ROWS]
    first, last = (np.pad(bound, (len(texts), 0))[:, None] for bound in (first, last))
    inputs = {name: array[rows] for name, array in inputs.items()} | {"k1": first, "k2": last}
    if "object_prior" in model.input:
        inputs |= {
            "subject_prior": StubPriors.build_subject_prior(rows, length),
            "object_prior": StubPriors.build_object_prior(rows, None, length),
        }
        for name in "subject_prior", "object_prior":
            inputs[name] = np.pad(inputs[name], [(0, 0), (0, padded_length - length), (0, 0)])
    outputs = {name: np.array(tensor)[:, :length] for name, tensor in model(inputs).items()}
    subjects = [outputs[name][: len(texts)] for name in ("subject_start", "subject_end")]
    return subjects + [outputs[name][len(texts) :] for name in ("object_start", "object_end")]


class StubPriors:
    """Marks that depend on the row, position and column. A row's candidates are its index."""

    base = SimpleNamespace(find_candidates=lambda texts, length: range(len(texts)))
    group_candidates = int

    @staticmethod
    def build_subject_prior(rows, length):
        return StubPriors.build_object_prior(rows, None, length)[..., :2].copy()

    @staticmethod
    def build_object_prior(rows, subjects, length):
        return np.float32(np.add.outer(np.add.outer(rows, range(length)), range(6)) % 5 == 0)


def assert_agreement(scorer, model, vocabulary, tolerance=1e-5, lengths=LENGTHS):
    for length in lengths:
        expected = compute_reference_pointers(model, vocabulary, length)
        for actual_array, expected_array in zip(compute_pointers(scorer, length), expected, strict=True):
            np.testing.assert_allclose(actual_array, expected_array, atol=tolerance, rtol=0)


def build_random_network(settings, **options):
    model = network.build_network(settings, VOCABULARY.size, 3, 0, **options)
    random = np.random.default_rng(0)
    model.set_weights([weight + random.normal(0, 0.03, weight.shape) for weight in model.get_weights()])
    load_weights(model, dump_weights(model))
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bundled", "tiny"])
def test_bundled_graphs_agree_with_keras(name):
    extractor = kg2019.Extractor.load(name, exact=True)
    model, scorer, vocabulary = extractor.keras_model(), extractor._scorers[0], extractor.vocabulary
    assert min(map(np.max, compute_pointers(scorer, 21))) > 0.9
    assert_agreement(scorer, model, vocabulary)
    # The scorer of validation and of --device gpu.
    keras_scorer = NetworkScorer(vocabulary, *map(compile_runner, split_network(model, SUBJECT_INPUTS)))
    assert_agreement(keras_scorer, model, vocabulary, lengths=[21])


def test_trained_graphs_agree_with_keras(dishes_model):
    extractor = kg2019.Extractor.load(dishes_model, exact=True)
    assert_agreement(extractor._scorers[0], extractor.keras_model(), extractor.vocabulary, lengths=[21])


@pytest.mark.parametrize("exact", [False, True])
def test_probabilities_do_not_depend_on_the_batch(dishes_model, exact):
    scorer = kg2019.Extractor.load(dishes_model, exact=exact)._scorers[0]
    texts, first, last = make_batch(21)
    subjects, state = scorer.encode(Batch(texts[:1], 21))
    alone = [*subjects, *scorer.score_objects(state, ROWS[:1], first[:1], last[:1])]
    for alone_array, batched_array in zip(alone, compute_pointers(scorer, 21), strict=True):
        np.testing.assert_allclose(alone_array[0], batched_array[0], atol=1e-6, rtol=0)


def assert_sparse_agreement(scorer, min_probability):
    for sparse, dense in zip(compute_pointers(scorer, 21, min_probability), compute_pointers(scorer, 21), strict=True):
        is_skipped = (sparse == 0) & (dense > 0)
        assert is_skipped.any() and dense[is_skipped].max() < min_probability
        np.testing.assert_allclose(sparse[~is_skipped], dense[~is_skipped], atol=1e-6, rtol=0)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("min_probability", [0.05, 0.4, 1])
def test_sparse_heads_skip_only_probabilities_below_the_minimum(dishes_model, exact, min_probability):
    assert_sparse_agreement(kg2019.Extractor.load(dishes_model, exact=exact)._scorers[0], min_probability)


def build_other_attention(heads, width, name):
    return lambda x, mask: keras.layers.Dense(160, "tanh")(keras.layers.LayerNormalization()(x)) * mask


class SquaredDistances(network.Distances):
    def call(self, mask, origin=0):
        return super().call(mask, origin) ** 2 % MAX_WINDOW


def build_dilated_head(filters, dilated_conv=network.DilatedConv, **options):
    return dilated_conv(filters, 2, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "edits", "has_priors", "head_count", "is_sparse"),
    [
        ({"subject_encoder": "lstm", "gates": False}, {}, False, 16, False),
        ({"dilations": (1, 2, 5, 1)}, {"DilatedConv": build_dilated_head}, True, 16, True),
        ({"head_kernel_size": 1, "shared_attention": True, "attention_heads": 2}, {}, False, 2, True),
        ({}, {"SelfAttention": build_other_attention, "Distances": SquaredDistances}, False, 0, True),
    ],
    ids=["lstm without gates", "deep with priors", "tiny", "edited layers"],
)
def test_other_networks_export_and_quantize_with_no_other_change(
    monkeypatch, changes, edits, has_priors, head_count, is_sparse
):
    for name, layer in edits.items():
        monkeypatch.setattr(network, name, layer)
    model = build_random_network(replace(SMALL, **changes), distant_supervision=has_priors)
    graph, weights = build_graph(split_network(model, SUBJECT_INPUTS)), dump_weights(model)
    op_types = [node.op_type for node in graph.graph.node]
    assert (op_types.count("FusedMatMul"), "ScatterND" in op_types) == (head_count, is_sparse)

    def create_scorer(joined):
        sessions = [OnnxSession(serialize_graph(part, weights), weights) for part in split_subgraphs(joined)]
        return NetworkScorer(VOCABULARY, *sessions, StubPriors if has_priors else None)

    assert_agreement(scorer := create_scorer(graph), model, VOCABULARY)
    if is_sparse:
        assert_sparse_agreement(scorer, 0.2)

    texts, first, last = make_batch(21)
    feed = VOCABULARY.inputs(texts, 21) | {"rows": ROWS, "k1": np.int32(first[:, None]), "k2": np.int32(last[:, None])}
    if is_sparse:
        feed["min_probability"] = np.zeros((len(texts), 1, 1), np.float32)
    if has_priors:
        feed["subject_prior"] = StubPriors.build_subject_prior(range(len(texts)), 21)
        feed["object_prior"] = StubPriors.build_object_prior(ROWS, None, 21)
    for float_residual in False, True:
        assert_agreement(create_scorer(quantize_graph(graph, [feed], float_residual)), model, VOCABULARY, 0.03, [21])


def test_export_removes_masks_and_defers_the_object_attention(dishes_model):
    for filename in "encoder.onnx", "objects.onnx":
        op_types = [node.op_type for node in onnx.load(dishes_model / filename).graph.node]
        assert op_types.count("Softmax") == Settings().attention_heads
        assert "Greater" not in op_types


def test_priors_are_inputs_of_their_own_subgraph():
    first, second = split_network(build_random_network(SMALL, distant_supervision=True), SUBJECT_INPUTS)
    assert set(first.input) == {"char_ids", "subject_prior"}
    assert {name for name in second.input if not name.startswith("state")} == {"k1", "k2", "object_prior"}


def test_int8_weights_cannot_saturate_without_vnni_and_blocks_copy_nothing(dishes_model):
    graph = onnx.load(dishes_model / "encoder.int8.onnx", load_external_data=False).graph
    weights = [onnx.numpy_helper.to_array(x) for x in graph.initializer if x.data_type == onnx.TensorProto.INT8]
    assert 2**14 < 2 * 255 * max(int(abs(weight).max()) for weight in weights) < 2**15
    op_types = [node.op_type for node in graph.node]
    assert op_types.count("QLinearConv") == 2 * 3 + 1 + 2 + 1  # blocks, words, pn1 and pn2, subject_conv
    assert op_types.count("QLinearSigmoid") == 3
    assert not {"Pad", "Split"} & set(op_types)


def test_weights_are_stored_once_in_float16(dishes_model):
    weights = safetensors.numpy.load_file(dishes_model / "weights.safetensors")
    assert {weight.dtype.name for weight in weights.values()} == {"float16"}
    for filename in "encoder.onnx", "objects.onnx", "encoder.int8.onnx", "objects.int8.onnx":
        tensors = onnx.load(dishes_model / filename, load_external_data=False).graph.initializer
        assert max(len(x.raw_data) for x in tensors if x.data_type != onnx.TensorProto.INT8) < 4096


def build_identity_model():
    x = keras.Input((None, 128), name="x")
    return keras.Model({"x": x}, {"y": keras.layers.Dense(128, kernel_initializer="identity", name="y")(x)})


class IdentityTask:
    """Scores the fraction of `inputs` that the graph reproduces. Calibration has only values in [-1, 1]."""

    metric, parts, examples = "accuracy", ("network",), [SimpleNamespace(text="x")]

    def __init__(self, magnitude, label_count, int8):
        self.inputs = np.random.default_rng(0).uniform(-1, 1, (4, 8, 128)).astype(np.float32)
        self.magnitude, self.label_count, self.settings = magnitude, label_count, Settings(int8=int8)

    def evaluate(self, runners):
        expected = self.inputs * self.magnitude
        return {"accuracy": np.isclose(runners[0]({"x": expected})["y"], expected, atol=0.05).mean()}

    def run_calibration(self, runners, texts):
        runners[0]({"x": self.inputs})

    def count_validation_labels(self):
        return self.label_count


@pytest.mark.parametrize(
    ("magnitude", "label_count", "setting", "expected_scores", "expected_int8"),
    [
        (1, 100, None, ["float32", "int8"], True),
        (5, 100, None, ["float32", "int8"], False),  # int8 clips these inputs
        (5, 100, True, ["float32", "int8"], True),
        (1, 99, None, ["float32"], False),
        (1, 100, False, ["float32"], False),
    ],
)
def test_export_falls_back_to_float32(magnitude, label_count, setting, expected_scores, expected_int8):
    model = build_identity_model()
    config, files = export_network(model, [model], IdentityTask(magnitude, label_count, setting))
    assert (list(config["scores"]), config["int8"]) == (expected_scores, expected_int8)
    assert set(files) == {"weights.safetensors", "network.onnx", *["network.int8.onnx"] * expected_int8}


@pytest.mark.parametrize(("uint8_score", "expected_variants"), [(0.998, [False]), (0.9965, [False, True])])
def test_export_tries_a_float32_residual_stream_only_after_a_loss(monkeypatch, uint8_score, expected_variants):
    variants, task, scores = [], IdentityTask(1, 100, None), iter([1, uint8_score, 0.9965])
    task.evaluate = lambda runners: {"accuracy": next(scores)}
    monkeypatch.setattr(exporter, "quantize_graph", lambda graph, _, variant: variants.append(variant) or graph)
    model = build_identity_model()
    assert export_network(model, [model], task)[0]["int8"]
    assert variants == expected_variants
