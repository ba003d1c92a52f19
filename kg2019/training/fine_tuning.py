"""Initializes a network from a trained model, adding new characters and predicates."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import safetensors.numpy

from kg2019.config.base import upgrade_settings
from kg2019.config.parsing import apply_overrides, load_preset
from kg2019.errors import UserError
from kg2019.storage.model_directory import VECTORS, WEIGHTS, ModelDirectory, load_bundled_vectors
from kg2019.text.topic_marks import list_output_predicates
from kg2019.text.vectors import WordVectors
from kg2019.types import PathLike

log = logging.getLogger(__name__)
_BACKBONE_SETTINGS = "dilations", "word_vectors", "segmenter", "attention_heads"
_HEAD_SETTINGS = "gates", "subject_encoder", "head_kernel_size", "shared_attention"
_PER_PREDICATE_LAYERS = "pc", "object_start", "object_end"


@dataclass(frozen=True)
class PretrainedCheckpoint:
    """An extractor, a `pointers` recognizer or a backbone alone. Its layers are copied by name."""

    weights: bytes
    characters: str
    predicates: list[str]
    vectors: WordVectors | None
    inherited_settings: dict[str, Any]  # those that determine the architecture
    gate_dropout: float

    @classmethod
    def load(cls, path: PathLike, kind: str) -> Self:
        """Load a model of either kind. `kind` is that of the new model, and selects the meaning of "bundled"."""
        directory = ModelDirectory.open(path, kind if str(path) == "bundled" else None)
        config = directory.config
        if members := config.get("members"):
            raise UserError(
                f"{directory.path} is an ensemble. Give --init one of its members: {directory.path / members[0]}."
            )
        settings, weights = upgrade_settings(config), safetensors.numpy.load(directory.read(WEIGHTS))
        if (method := settings.get("method", "pointers")) != "pointers":
            raise UserError(f"{directory.path} has method={method}, which has no backbone. Give --init another model.")
        vectors = None
        if directory.get_digest(VECTORS):
            vectors = WordVectors.from_bytes(directory.read(VECTORS))
        elif settings["word_vectors"]:
            vectors = load_bundled_vectors()
        predicates = list_output_predicates(config)
        inherited = {name: settings[name] for name in _BACKBONE_SETTINGS + _HEAD_SETTINGS if name in settings}
        if config.get("distant_supervision"):  # the last input channels are priors from the old knowledge base
            for layer, channels in ("subject_conv", 2), ("object_conv", 2 + 2 * len(predicates)):
                weights[f"{layer}/0.kernel"] = weights[f"{layer}/0.kernel"][:, :-channels].copy()
        stored = safetensors.numpy.save(weights)
        return cls(stored, config["characters"], predicates, vectors, inherited, settings["gate_dropout"])

    def extend_characters(self, characters: str) -> str:
        return self.characters + "".join(sorted(set(characters) - set(self.characters)))

    def with_vectors(self, vectors: WordVectors | None) -> Self:
        """Drop `word_projection` unless `vectors` are those that it was trained with."""
        if vectors and self.vectors and vectors.stored == self.vectors.stored:
            return self
        weights = safetensors.numpy.load(self.weights)
        kept = {name: array for name, array in weights.items() if not name.startswith("word_projection/")}
        return replace(self, weights=safetensors.numpy.save(kept))

    def copy_into(self, network: Any, predicates: Sequence[str] = ()) -> None:
        """Assign every compatible weight to `network`, whose output columns are `predicates`."""
        from kg2019.engine.weights import get_named_weights

        trained = safetensors.numpy.load(self.weights)
        for name, weight in get_named_weights(network).items():
            if name not in trained:
                continue
            old, new, layer = trained[name].astype(np.float32), weight.numpy(), name.partition("/")[0]
            if layer in _PER_PREDICATE_LAYERS:
                # New predicates keep their random initialization: a copied column would saturate at 0 and not learn.
                for column, predicate in enumerate(predicates):
                    if predicate in self.predicates:
                        new[..., column] = old[..., self.predicates.index(predicate)]
            elif layer == "char_embedding":  # new characters follow the old ones
                new[: len(old)] = old
            elif old.shape == new.shape:
                new = old
            elif layer in ("subject_conv", "object_conv") and len(old) == len(new):  # the same kernel size
                # The priors' input channels start at zero.
                new = np.pad(old, ((0, 0), (0, new.shape[1] - old.shape[1]), (0, 0)))
            weight.assign(new)


def load_settings[S](
    presets: Mapping[str, S], preset: str | None, overrides: Mapping[str, Any], pretrained: PretrainedCheckpoint | None
) -> S:
    """Apply `overrides` to `preset`. Without a preset, apply them to the defaults with `pretrained`'s architecture."""
    settings = load_preset(presets, "default" if preset is None else preset, overrides)
    if not pretrained:
        return settings
    # A dropped gate is half open. That destroys the features of blocks that were trained without gate dropout.
    if "gate_dropout" not in overrides:
        settings = apply_overrides(settings, {"gate_dropout": pretrained.gate_dropout})
    inherited = {
        x: value for x, value in pretrained.inherited_settings.items() if hasattr(settings, x) and x not in overrides
    }
    inheriting = apply_overrides(settings, inherited)
    if preset is None:
        return inheriting
    if differing := [name for name in inherited if getattr(settings, name) != getattr(inheriting, name)]:
        log.warning(
            "--preset %s differs from the --init model in %s. The preset applies, and layers that do not match start "
            "from random weights. Omit --preset to keep the model's architecture.",
            *(preset, ", ".join(differing)),
        )
    return settings
