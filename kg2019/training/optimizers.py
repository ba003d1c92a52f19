"""The optimizers: Adam, as published, and Muon, which needs fewer steps."""

from kg2019.config.base import CommonSettings
from kg2019.engine.backend import keras
from kg2019.engine.layers import HIDDEN_SIZE


class Muon(keras.optimizers.Muon):
    """Orthogonalizes the hidden layers' updates. Keras's would skip convolutions and include output layers."""

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        return bool(variable.ndim < 2 or min(variable.shape[-2:]) < HIDDEN_SIZE or variable.name == "embeddings")


def build_optimizer(settings: CommonSettings) -> keras.optimizers.Optimizer:
    decay = settings.weight_decay or None
    options = {"global_clipnorm": settings.clip_norm or None, "weight_decay": decay}
    is_muon = settings.optimizer == "muon"
    optimizer = Muon(adam_weight_decay=decay, **options) if is_muon else keras.optimizers.Adam(**options)
    optimizer.exclude_from_weight_decay(var_names=["bias"])
    return optimizer
