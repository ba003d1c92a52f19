"""The three networks and their losses. Each takes a mask, so no result depends on its batch."""

from collections.abc import Callable

from kg2019.core_entity.settings import CoreSettings
from kg2019.engine.backbone import build_backbone
from kg2019.engine.backend import Tensor, keras
from kg2019.engine.layers import HIDDEN_SIZE, DilatedConv, LogSoftmax, MaskedMax, SelfAttention

layers, ops = keras.layers, keras.ops


def build_network(settings: CoreSettings, vocabulary_size: int, word_width: int) -> keras.Model:
    if settings.method == "pointers":
        return _build_pointers(settings, vocabulary_size, word_width)
    words, mask = keras.Input((None, word_width), name="word_vectors"), keras.Input((None, 1), name="mask")
    outputs = (_build_tagger if settings.method == "tagger" else _build_ranker)(words, mask)
    return keras.Model({"word_vectors": words, "mask": mask}, outputs, name=settings.method)


def _build_pointers(settings: CoreSettings, vocabulary_size: int, word_width: int) -> keras.Model:
    inputs, encoded, mask, _ = build_backbone(settings, vocabulary_size, word_width, word_positions=True)
    attention = SelfAttention(settings.attention_heads, HIDDEN_SIZE // settings.attention_heads, name="attention")
    x = layers.Concatenate(name="head_input")([encoded, attention(encoded, mask)])
    x = DilatedConv(HIDDEN_SIZE, activation="relu", name="head_conv")(x)
    outputs = {
        name: LogSoftmax(name=name, dtype="float32")(layers.Dense(1, name=f"{name}_logit", dtype="float32")(x), mask)
        for name in ("start", "end")
    }
    return keras.Model(inputs, outputs, name="pointers")


def _build_tagger(x: Tensor, mask: Tensor) -> dict[str, Tensor]:
    is_word = ops.squeeze(mask, 2) > 0
    for width in 64, 32:
        lstm = layers.LSTM(width, return_sequences=True, use_cudnn=False)
        bidirectional = layers.Bidirectional(lstm, merge_mode="sum", name=f"bilstm_{width}")
        for layer in bidirectional, bidirectional.forward_layer, bidirectional.backward_layer:
            layer.supports_masking = True  # they use a mask, but Keras 3.16 marks them as if they did not, and warns
        x = bidirectional(x, mask=is_word)
    return {"tags": layers.Dense(5, "softmax", name="tags", dtype="float32")(x)}


def _build_ranker(words: Tensor, mask: Tensor) -> dict[str, Tensor]:
    x = DilatedConv(2 * HIDDEN_SIZE, activation="relu", name="convolution")(words)
    sentence = layers.Dense(words.shape[-1], name="sentence_vector")(MaskedMax(name="maximum")(x, mask))
    sentence = layers.UnitNormalization(name="unit_vector", dtype="float32")(sentence)
    return {"cosine": ops.sum(words * sentence, axis=2, keepdims=True)}


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "pointers": lambda labels, log_probabilities: -ops.sum(labels * log_probabilities, axis=-1),
    "tagger": lambda labels, probabilities: -ops.sum(labels * ops.log(ops.clip(probabilities, 1e-7, 1)), axis=-1),
    "ranker": lambda labels, cosines: ops.sum(labels * (1 - cosines), axis=-1),
}
