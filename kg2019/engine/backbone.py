"""The encoder that both systems share: embeddings, then a stack of dilated gated convolutions (DGCNN)."""

from typing import NamedTuple

from kg2019.config.base import MAX_WINDOW, CommonSettings
from kg2019.engine.backend import Tensor, keras
from kg2019.engine.layers import HIDDEN_SIZE, Distances, GatedConv, PaddingMask

layers = keras.layers


class Backbone(NamedTuple):
    inputs: dict[str, Tensor]
    encoded: Tensor  # (batch, length, HIDDEN_SIZE), zero on padding
    mask: Tensor
    position_embedding: keras.layers.Embedding


def build_backbone(settings: CommonSettings, vocabulary_size: int, word_width: int, word_positions: bool) -> Backbone:
    """A function, not a nested model: stored weights and graph partitioning rely on flat layer names."""
    inputs = {"char_ids": keras.Input((None,), dtype="int32", name="char_ids")}
    mask = PaddingMask(name="mask")(inputs["char_ids"])
    x = layers.Embedding(vocabulary_size, HIDDEN_SIZE, name="char_embedding")(inputs["char_ids"])
    if settings.word_vectors:
        inputs["word_vectors"] = keras.Input((None, word_width), name="word_vectors")
        x += layers.Dense(HIDDEN_SIZE, use_bias=False, name="word_projection")(inputs["word_vectors"])
        if word_positions:
            inputs["word_places"] = keras.Input((None,), dtype="int32", name="word_places")
            x += layers.Embedding(5, HIDDEN_SIZE, name="place_embedding")(inputs["word_places"])
    positions = layers.Embedding(MAX_WINDOW, HIDDEN_SIZE, embeddings_initializer="zeros", name="position_embedding")
    x += positions(Distances(name="positions")(mask))

    x = layers.Multiply(name="embedded")([layers.Dropout(settings.dropout, name="dropout")(x), mask])
    for index, dilation in enumerate(settings.dilations):
        x = GatedConv(HIDDEN_SIZE, dilation, settings.gate_dropout, settings.initial_gate_bias, name=f"dgcnn_{index}")(
            x, mask
        )
    return Backbone(inputs, layers.Identity(name="encoded")(x), mask, positions)
