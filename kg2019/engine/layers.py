"""The custom layers. Keras derives each one's `get_config` from its constructor arguments.

Shapes are (batch, length, width), and `mask` is (batch, length, 1).
"""

from typing import Any

from kg2019.engine.backend import Tensor, keras

ops = keras.ops
register = keras.saving.register_keras_serializable("kg2019")
type Shape = tuple[int, ...]

HIDDEN_SIZE = 128
_MASK_VALUE = -1e9  # added to padded positions before a maximum or a softmax


@register
class PaddingMask(keras.layers.Layer):
    """1 on characters and 0 on padding."""

    def call(self, char_ids: Tensor) -> Tensor:
        return ops.cast(ops.expand_dims(char_ids, 2) > 0, self.compute_dtype)


@register
class Distances(keras.layers.Layer):
    """Each position's distance from `origin`, of shape (batch, 1), or from position 0."""

    def call(self, mask: Tensor, origin: Tensor = 0) -> Tensor:
        return ops.abs(_get_positions(mask) - origin)


@register
class DilatedConv(keras.layers.Layer):
    """A convolution of `kernel_size` 1 or 3 with 'same' padding, and Conv1D's weight layout.

    It is one matrix product over three shifted copies: TensorFlow's CPU has no gradient for a dilated Conv1D.
    """

    def __init__(
        self, filters: int, dilation: int = 1, activation: str | None = None, kernel_size: int = 3, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.dilation, self.activation = filters, dilation, activation
        self.kernel_size = kernel_size

    def build(self, x_shape: Shape) -> None:
        self.kernel = self.add_weight(name="kernel", shape=(self.kernel_size, x_shape[-1], self.filters))
        self.bias = self.add_weight(name="bias", shape=(self.filters,), initializer="zeros")

    def call(self, x: Tensor) -> Tensor:
        if self.kernel_size == 3:
            padded = ops.pad(x, [[0, 0], [self.dilation, self.dilation], [0, 0]])
            # The gradient of padded[:, a:b] takes ten times as long as that of ops.slice.
            before, after = (ops.slice(padded, (0, start, 0), ops.shape(x)) for start in (0, 2 * self.dilation))
            x = ops.concatenate([before, x, after], axis=2)
        y = ops.matmul(x, ops.reshape(self.kernel, (-1, self.filters))) + self.bias
        return keras.activations.get(self.activation)(y)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:2], self.filters)


@register
class GatedConv(DilatedConv):
    """A DGCNN block: a per-channel gate interpolates between the input and its convolution."""

    def __init__(self, width: int, dilation: int, gate_dropout: float, initial_gate_bias: float, **kwargs: Any) -> None:
        super().__init__(2 * width, dilation, **kwargs)
        self.dropout = keras.layers.Dropout(gate_dropout, dtype=self.dtype_policy)
        self.initial_gate_bias = initial_gate_bias

    def build(self, x_shape: Shape) -> None:
        super().build(x_shape)
        self.bias.assign([self.initial_gate_bias] * x_shape[-1] + [0.0] * x_shape[-1])

    def call(self, x: Tensor, mask: Tensor, training: bool = False) -> Tensor:  # type: ignore[override]
        gate, convolved = ops.split(super().call(x), 2, axis=2)
        gate = ops.sigmoid(self.dropout(gate, training=training))
        return (convolved + gate * (x - convolved)) * mask

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return x_shape


@register
class SelfAttention(keras.layers.Layer):
    """Multi-head attention with no biases and no output projection."""

    def __init__(self, heads: int, head_width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads, self.head_width = heads, head_width

    def build(self, x_shape: Shape) -> None:
        shape = (x_shape[-1], self.heads * self.head_width)
        self.query, self.key, self.value = (
            self.add_weight(name=name, shape=shape, initializer="glorot_normal") for name in ("query", "key", "value")
        )

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        length = ops.shape(x)[1]

        def project_heads(kernel: Tensor, order: Shape) -> Tensor:
            return ops.transpose(ops.reshape(ops.matmul(x, kernel), (-1, length, self.heads, self.head_width)), order)

        scores = (
            ops.matmul(project_heads(self.query, (0, 2, 1, 3)), project_heads(self.key, (0, 2, 3, 1)))
            * self.head_width**-0.5
        )
        scores += ops.reshape((1 - mask) * _MASK_VALUE, (-1, 1, 1, length))  # (batch, heads, length, length)
        attended = ops.matmul(ops.softmax(scores), project_heads(self.value, (0, 2, 1, 3)))
        return ops.reshape(ops.transpose(attended, (0, 2, 1, 3)), (-1, length, self.heads * self.head_width)) * mask

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:2], self.heads * self.head_width)


@register
class MaskedMax(keras.layers.Layer):
    """The maximum over unpadded positions: (batch, 1, width)."""

    def call(self, x: Tensor, mask: Tensor) -> Tensor:
        return ops.max(x + (1 - mask) * _MASK_VALUE, axis=1, keepdims=True)


@register
class LogSoftmax(keras.layers.Layer):
    """The log-softmax over unpadded positions."""

    def call(self, logits: Tensor, mask: Tensor) -> Tensor:
        logits = logits + (1 - mask) * _MASK_VALUE
        logits = logits - ops.stop_gradient(ops.max(logits, axis=1, keepdims=True))
        return logits - ops.log(ops.sum(ops.exp(logits), axis=1, keepdims=True))


@register
class SpanSamples(keras.layers.Layer):
    """`x` at `count` evenly spaced positions of a span, from its last character to its first."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def call(self, x: Tensor, first: Tensor, last: Tensor) -> Tensor:
        fractions = ops.linspace(0.0, 1.0, self.count, dtype="float32")
        indices = last - ops.cast(ops.cast(last - first, "float32") * fractions + 0.5, "int32")  # (batch, count)
        one_hot = ops.equal(ops.expand_dims(indices, 2), _get_positions(x))
        return ops.matmul(ops.cast(one_hot, x.dtype), x)


@register
class GatedSigmoid(keras.layers.Dense):
    """A sigmoid Dense layer, multiplied by an optional gate. It is always float32: bfloat16 rounds 0.999 to 1."""

    def __init__(self, units: int, initial_bias: float, name: str | None = None) -> None:
        bias = keras.initializers.Constant(initial_bias)
        super().__init__(units, "sigmoid", bias_initializer=bias, dtype="float32", name=name)
        self.initial_bias = initial_bias

    def get_config(self) -> dict[str, Any]:
        return {"units": self.units, "initial_bias": self.initial_bias, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> GatedSigmoid:
        return cls(**config)

    def call(self, x: Tensor, gate: Tensor = None) -> Tensor:
        return super().call(x) if gate is None else super().call(x) * gate

    def build(self, x_shape: Shape) -> None:
        super().build(x_shape)

    def compute_output_shape(self, x_shape: Shape) -> Shape:
        return (*x_shape[:-1], self.units)


def _get_positions(x: Tensor) -> Tensor:
    return ops.expand_dims(ops.arange(ops.shape(x)[1], dtype="int32"), 0)
