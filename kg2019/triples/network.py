"""The network and its loss. Training, export and prediction all use this definition.

The four gates keep the article's names. pn1 and pn2 are the probabilities that any entity starts and ends at a
position, pc that the sentence has each predicate, and po that a position bounds any object. No gate has its own loss.
"""

from functools import partial

from kg2019.engine.backbone import build_backbone
from kg2019.engine.backend import Tensor, keras
from kg2019.engine.layers import (
    HIDDEN_SIZE,
    DilatedConv,
    Distances,
    GatedSigmoid,
    MaskedMax,
    SelfAttention,
    SpanSamples,
)
from kg2019.triples.settings import Settings

layers, ops = keras.layers, keras.ops


def build_network(
    settings: Settings, vocabulary_size: int, predicate_count: int, word_width: int, distant_supervision: bool = False
) -> keras.Model:
    # Character, word and position embeddings, then a gated convolution for each dilation
    inputs, encoded, mask, positions = build_backbone(settings, vocabulary_size, word_width, word_positions=False)

    def add_input(name: str, shape: tuple[int | None, ...], dtype: str = "float32") -> Tensor:
        inputs[name] = keras.Input(shape, dtype=dtype, name=name)
        return inputs[name]

    sigmoid = partial(GatedSigmoid, initial_bias=settings.initial_bias)
    head_conv = partial(DilatedConv, HIDDEN_SIZE, activation="relu", kernel_size=settings.head_kernel_size)
    self_attention = partial(SelfAttention, settings.attention_heads, HIDDEN_SIZE // settings.attention_heads)

    pn1 = pn2 = pc = None
    if settings.gates:
        pn1 = sigmoid(1, name="pn1")(layers.Dense(HIDDEN_SIZE, "relu", name="pn1_hidden")(encoded))
        pn2 = sigmoid(1, name="pn2")(layers.Dense(HIDDEN_SIZE, "relu", name="pn2_hidden")(encoded))
        sentence = MaskedMax(name="sentence")(encoded, mask)
        pc = sigmoid(predicate_count, name="pc")(layers.Dense(HIDDEN_SIZE, "relu", name="pc_hidden")(sentence))

    # Subjects. Every convolution input is zero on padding, so no result depends on its batch.
    subject_prior = [add_input("subject_prior", (None, 2))] if distant_supervision else []
    attention = self_attention(name="subject_attention")(encoded, mask)
    x = [encoded, attention, *subject_prior]
    x = head_conv(name="subject_conv")(layers.Concatenate(name="subject_input")(x))
    outputs = {
        "subject_start": sigmoid(1, name="subject_start")(x, pn1),
        "subject_end": sigmoid(1, name="subject_end")(x, pn2),
    }

    # One subject, from character k1 to character k2, as features at every position
    k1, k2 = add_input("k1", (1,), "int32"), add_input("k2", (1,), "int32")
    if settings.subject_encoder == "ends":
        x = layers.Flatten(name="subject_vector")(SpanSamples(2, name="subject_samples")(encoded, k1, k2))
    else:
        rnn = {"gru": layers.GRU, "lstm": layers.LSTM}[settings.subject_encoder](
            HIDDEN_SIZE, unroll=True, use_cudnn=False
        )
        x = layers.Bidirectional(rnn, name="subject_rnn")(SpanSamples(6, name="subject_samples")(encoded, k1, k2))
        x = layers.Identity(name="subject_vector")(x)
    distances = [positions(Distances(name=f"distance_to_{k.name}")(mask, k)) for k in (k1, k2)]
    x = layers.Concatenate(name="subject_distances")(distances) + ops.expand_dims(x, 1)
    subject_features = layers.Multiply(name="subject_features")([x, mask])

    # Its objects, for every predicate at once
    object_prior = [add_input("object_prior", (None, 2 * predicate_count))] if distant_supervision else []
    if not settings.shared_attention:
        attention = self_attention(name="object_attention")(encoded, mask)
    x = layers.Concatenate(name="object_input")([encoded, attention, subject_features, *subject_prior, *object_prior])
    x = head_conv(name="object_conv")(x)
    start_gate = end_gate = None
    if settings.gates:
        po = sigmoid(1, name="po")(x)
        start_gate, end_gate = po * pn1 * pc, po * pn2 * pc
    outputs["object_start"] = sigmoid(predicate_count, name="object_start")(x, start_gate)
    outputs["object_end"] = sigmoid(predicate_count, name="object_end")(x, end_gate)

    return keras.Model(inputs, outputs, name="triple_extractor")


def compute_pointer_loss(labels: Tensor, probabilities: Tensor) -> Tensor:
    """Binary cross-entropy, summed over predicates. The sample weights average it over unpadded characters."""
    probabilities = ops.clip(probabilities, 1e-7, 1 - 1e-7)
    return -ops.sum(labels * ops.log(probabilities) + (1 - labels) * ops.log(1 - probabilities), axis=-1)
