"""Chinese relation extraction: text in, subject-predicate-object triples out."""

from importlib import import_module
from typing import TYPE_CHECKING

from kg2019.errors import UserError
from kg2019.version import __version__

if TYPE_CHECKING:
    from kg2019.core_entity.metrics import evaluate_core
    from kg2019.core_entity.recognizer import CoreEntityRecognizer
    from kg2019.core_entity.training.train import train_core
    from kg2019.core_entity.types import CoreEntity
    from kg2019.training.word2vec import train_vectors
    from kg2019.triples.data.dataset import check
    from kg2019.triples.evaluation.evaluate import evaluate
    from kg2019.triples.graph.writers import write_graph
    from kg2019.triples.inference.extractor import Extractor
    from kg2019.triples.inference.info import info
    from kg2019.triples.training.train import train
    from kg2019.triples.types import Triple

__all__ = [
    "CoreEntity",
    "CoreEntityRecognizer",
    "Extractor",
    "Triple",
    "UserError",
    "__version__",
    "check",
    "evaluate",
    "evaluate_core",
    "info",
    "train",
    "train_core",
    "train_vectors",
    "write_graph",
]

# Each name is imported on first use, so that a command starts without loading the other commands' modules.
_MODULES = {
    "CoreEntity": "core_entity.types",
    "CoreEntityRecognizer": "core_entity.recognizer",
    "Extractor": "triples.inference.extractor",
    "Triple": "triples.types",
    "check": "triples.data.dataset",
    "evaluate": "triples.evaluation.evaluate",
    "evaluate_core": "core_entity.metrics",
    "info": "triples.inference.info",
    "train": "triples.training.train",
    "train_core": "core_entity.training.train",
    "train_vectors": "training.word2vec",
    "write_graph": "triples.graph.writers",
}

if not TYPE_CHECKING:  # a visible __getattr__ would make type checkers accept misspelled names

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'kg2019' has no attribute {name!r}")
        return getattr(import_module(f"kg2019.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
