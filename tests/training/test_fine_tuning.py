"""`--init`: which weights and settings a new model takes from a trained one."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from kg2019 import CoreEntityRecognizer, Extractor
from kg2019.core_entity import network as core_network
from kg2019.core_entity.settings import PRESETS as CORE_PRESETS
from kg2019.engine.weights import get_named_weights
from kg2019.io.atomic import write_file
from kg2019.storage.model_directory import WEIGHTS, add_config
from kg2019.training.fine_tuning import PretrainedCheckpoint, load_settings
from kg2019.triples.network import build_network
from kg2019.triples.settings import PRESETS

BACKBONE_LAYERS = "char_embedding", "word_projection", "position_embedding", "dgcnn_0/", "dgcnn_1/"


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    """A directory with two blocks of the bundled extractor, no heads, and a config without the newer settings."""
    source, path = Extractor.open_directory(None), tmp_path_factory.mktemp("backbone")
    weights = safetensors.numpy.load(source.read(WEIGHTS))
    stored = safetensors.numpy.save({x: array for x, array in weights.items() if x.startswith(BACKBONE_LAYERS)})
    settings = {"dilations": [1, 2], "word_vectors": True, "segmenter": "jieba", "subject_encoder": "ends"}
    settings["gate_dropout"] = 0.0
    config = {"settings": settings, "characters": source.config["characters"], "schema": []}
    for name, content in add_config("triples", config, {WEIGHTS: stored}).items():
        write_file(path / name, content)
    return PretrainedCheckpoint.load(path, "triples")


def list_copied_layers(pretrained, network, predicates=()):
    pretrained.with_vectors(pretrained.vectors).copy_into(network, predicates)
    stored, weights = safetensors.numpy.load(pretrained.weights), get_named_weights(network)
    kernels = [name for name in stored if name in weights and "/0." in name]
    return {name.partition("/")[0] for name in kernels if np.array_equal(stored[name], weights[name])}


def test_backbone_initializes_both_systems(backbone):
    sizes = len(backbone.characters) + 2, backbone.vectors.width
    extractor = build_network(load_settings(PRESETS, None, {}, backbone), sizes[0], 3, sizes[1])
    recognizer = core_network.build_network(load_settings(CORE_PRESETS, None, {}, backbone), *sizes)
    expected = {name.strip("/") for name in BACKBONE_LAYERS}
    assert list_copied_layers(backbone, extractor) == list_copied_layers(backbone, recognizer) == expected


def test_recognizer_initializes_an_extractor():
    pretrained = PretrainedCheckpoint.load(CoreEntityRecognizer.open_directory(None).path, "triples")
    network = build_network(
        load_settings(PRESETS, None, {}, pretrained), len(pretrained.characters) + 2, 3, pretrained.vectors.width
    )
    assert list_copied_layers(pretrained, network) >= {"char_embedding", "word_projection", "dgcnn_4"}


def test_head_with_another_kernel_size_is_not_copied():
    pretrained = PretrainedCheckpoint.load("bundled", "triples")
    settings = load_settings(PRESETS, None, {"dilations": "1", "head_kernel_size": 3}, pretrained)
    network = build_network(
        settings, len(pretrained.characters) + 2, len(pretrained.predicates), pretrained.vectors.width
    )
    copied = list_copied_layers(pretrained, network, pretrained.predicates)
    assert "object_start" in copied
    assert "object_conv" not in copied


@pytest.mark.parametrize(("presets", "preset"), [(PRESETS, None), (PRESETS, "tiny"), (CORE_PRESETS, None)])
def test_gate_dropout_is_inherited_unless_it_is_set(backbone, presets, preset):
    assert load_settings(presets, preset, {}, None).gate_dropout == 0.1
    assert load_settings(presets, preset, {}, backbone).gate_dropout == 0
    assert load_settings(presets, preset, {"gate_dropout": 0.2}, backbone).gate_dropout == 0.2


def test_architecture_is_inherited_unless_a_preset_is_given(backbone, caplog):
    inherited = load_settings(PRESETS, None, {"gates": False}, backbone)
    assert (inherited.dilations, inherited.subject_encoder, inherited.gates) == ((1, 2), "ends", False)
    assert not caplog.text
    assert load_settings(PRESETS, "tiny", {}, backbone) == replace(PRESETS["tiny"], gate_dropout=0)
    assert "differs from the --init model in dilations, head_kernel_size, shared_attention" in caplog.text
