"""One training step, for every backend. In its plain form:

    outputs = network(inputs, training=True)
    loss = sum(sum(loss_function(labels[name], outputs[name]) * sample_weights[name]) for name in labels)
    adam.apply(gradients(loss, weights))
    average += rate * (weights - average)

The form below has the same result. It splits the batch into shards that run in parallel, encodes a text once for all
of its subjects, and derives dropout from the step's number, so that a resumed run is identical. FGM is optional.
"""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from kg2019.config.base import CommonSettings
from kg2019.engine.backend import Tensor, device, keras
from kg2019.engine.partitioning import partition_network
from kg2019.text.vectors import WordVectors
from kg2019.training.optimizers import build_optimizer

ops = keras.ops
type Tensors = dict[str, Tensor]
type Shard = tuple[Tensors, Tensors, Tensors]  # inputs, labels and sample weights


class TrainingModel(device.StepModel):  # type: ignore[name-defined]
    """Trains `network`, and keeps a bias-corrected EMA of its weights. Keras's `use_ema` is not bias-corrected."""

    def __init__(
        self,
        network: keras.Model,
        loss_function: Callable[[Tensor, Tensor], Tensor],
        settings: CommonSettings,
        epoch_steps: int,
        second_stage_inputs: Collection[str] = (),
        vectors: WordVectors | None = None,
        second_stage_repeats: int = 1,
        concurrent_shards: int = 1,
    ) -> None:
        """The second stage's inputs have `second_stage_repeats` rows per text: one per sampled subject."""
        super().__init__(dtype="float32")
        self.second_stage_repeats, self.concurrent_shards = second_stage_repeats, concurrent_shards
        self.network, self.loss_function, self.settings = network, loss_function, settings
        self.parts = partition_network(network, second_stage_inputs)

        def add_state(shape: tuple[int, ...], dtype: str = "float32") -> keras.Variable:
            return self.add_weight(shape=shape, dtype=dtype, initializer="zeros", trainable=False)

        self.averages = [add_state(weight.shape) for weight in network.trainable_weights]
        self.step = add_state((), "int32")  # unlike the optimizer's count, stage two does not reset it
        self.learning_rates = add_state((epoch_steps,))  # of the current epoch's steps
        if vectors:
            self.word_codes, self.word_scales = add_state(vectors.codes.shape, "int8"), add_state(vectors.scales.shape)
            self.word_codes.assign(vectors.codes)
            self.word_scales.assign(vectors.scales)
        self.compile(optimizer=build_optimizer(settings), jit_compile=self.is_jit_compiled)
        self.optimizer.build(network.trainable_weights)
        self._differentiate_loss = device.differentiate(self.compute_shard_loss)
        self._compiled_update = device.compile_update(self._update_weights)
        self.built = True

    def run_step(self, shards: Sequence[Shard]) -> Tensors:
        """The loss is a weighted sum over positions, so the shards' losses and gradients add up."""
        shards = [
            (self.expand_arrays(inputs), self.expand_arrays(labels), weights) for inputs, labels, weights in shards
        ]
        weights = [variable.value for variable in self.network.trainable_weights]
        state = [variable.value for variable in self.network.non_trainable_weights]
        step = self.step.value

        def compute_gradients(pass_index: int) -> Any:
            first_seed = (2 * step + pass_index) * len(shards)
            results: list[Any] = []
            for index, shard in enumerate(shards):
                with device.run_after(
                    results[index - self.concurrent_shards] if index >= self.concurrent_shards else ()
                ):
                    results.append(self._differentiate_loss(weights, state, shard, first_seed + index))
            return zip(*results, strict=True)

        results, gradients = compute_gradients(0)
        for variable, value in zip(self.network.non_trainable_weights, results[0][1], strict=True):
            variable.assign(value)  # batch normalization statistics, for example
        if self.settings.adversarial:  # FGM: a second pass, with `char_embedding` perturbed along its gradient
            embeddings = self.network.get_layer("char_embedding").embeddings
            index = list(map(id, self.network.trainable_weights)).index(id(embeddings))
            gradient = sum(shard_gradients[index] for shard_gradients in gradients)
            scale = self.settings.adversarial * ops.rsqrt(ops.sum(ops.square(gradient)) + 1e-12)
            weights[index] = weights[index] + scale * gradient
            _, adversarial_gradients = compute_gradients(1)
            gradients += adversarial_gradients
        self.optimizer.learning_rate = ops.take(self.learning_rates, step % self.learning_rates.shape[0])
        self._compiled_update(gradients)
        self.step.assign(step + 1)
        self._loss_tracker.update_state(sum(loss for loss, _ in results))
        return {"loss": self._loss_tracker.result()}

    def compute_shard_loss(self, weights: list[Tensor], state: list[Tensor], shard: Shard, seed: Tensor) -> Any:
        """A pure function that returns the loss and the updated `state`. Dropout depends on `seed` alone."""
        inputs, labels, sample_weights = shard
        variables = self.network.trainable_weights + self.network.non_trainable_weights
        mapping = list(zip(variables, [*weights, *state], strict=True))
        generators = [variable for variable in self.network.variables if variable.name == "seed_generator_state"]
        for index, variable in enumerate(generators):
            layer_seed = ops.convert_to_tensor((self.settings.seed * 1009 + index) % 2**31, "int32")
            mapping.append((variable, ops.cast(ops.stack([layer_seed, seed]), variable.dtype)))
        with keras.StatelessScope(mapping) as scope:
            encoder, *second_stages = self.parts
            outputs = encoder({name: inputs[name] for name in encoder.input}, training=True)
            repeats = self.second_stage_repeats
            for part in second_stages:
                encoded = {name: outputs[name] for name in part.input if name in outputs}
                encoded = {name: ops.repeat(x, repeats, axis=0) if repeats > 1 else x for name, x in encoded.items()}
                outputs |= part({name: (inputs | encoded)[name] for name in part.input}, training=True)
        loss = sum(ops.sum(self.loss_function(labels[name], outputs[name]) * sample_weights[name]) for name in labels)
        return loss, list(map(scope.get_current_value, self.network.non_trainable_weights))

    def get_averaged_weights(self) -> list[Any]:
        """Like `network.get_weights()`, with each trainable weight replaced by its EMA."""
        averages = dict(zip(map(id, self.network.trainable_weights), self.averages, strict=True))
        return [averages.get(id(weight), weight).numpy() for weight in self.network.weights]

    def restart_from(self, weights: list[Any]) -> None:
        """Sets the network's weights and resets Adam, whose step count also resets the EMA."""
        self.network.set_weights(weights)
        for variable in self.optimizer.variables:
            variable.assign(ops.zeros(variable.shape, variable.dtype))

    def expand_arrays(self, arrays: Tensors) -> Tensors:
        """Expands, on the device, what a batch holds in compact form: sparse arrays and word ids."""
        expanded = {name: _densify(**array) if isinstance(array, dict) else array for name, array in arrays.items()}
        if (word_ids := expanded.pop("word_ids", None)) is not None:
            codes, scales = (ops.take(table, word_ids, axis=0) for table in (self.word_codes, self.word_scales))
            expanded["word_vectors"] = ops.cast(codes, "float32") * ops.expand_dims(scales, 2)
        return expanded

    def _update_weights(self, gradients: Sequence[list[Tensor]]) -> None:
        pass_count = 2 if self.settings.adversarial else 1
        self.optimizer.apply([sum(parts) / pass_count for parts in zip(*gradients, strict=True)])
        # (1 - decay) / (1 - decay ** steps) corrects the bias at every step. expm1 keeps it accurate in float32.
        decay, steps = self.settings.average_decay or 0, ops.cast(self.optimizer.iterations, "float32")
        rate = (decay - 1) / ops.expm1(steps * math.log(decay)) if decay else 1.0
        for average, weight in zip(self.averages, self.network.trainable_weights, strict=True):
            average.assign_add(rate * (weight - average))


def _densify(indices: Tensor, values: Tensor, template: Tensor) -> Tensor:
    rows, length, width, _ = ops.shape(template)
    dense = ops.scatter(ops.expand_dims(indices, 1), values, (rows * length * width,))
    return ops.reshape(dense, (rows, length, width))
