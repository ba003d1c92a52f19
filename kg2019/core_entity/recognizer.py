"""The public core-entity recognition API."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from kg2019.core_entity.pipeline import create_method, predict_entities
from kg2019.core_entity.settings import CoreSettings
from kg2019.core_entity.types import CoreEntity
from kg2019.inference.file_prediction import PredictionCounts, predict_files
from kg2019.inference.predictor import Prediction, Predictor
from kg2019.inference.streaming import Chunks, make_single_chunk, make_text_chunks
from kg2019.io.sources import Source
from kg2019.storage.model_directory import WEIGHTS, ModelDirectory
from kg2019.types import Arrays, PathLike, SplitMode

if TYPE_CHECKING:
    import keras

PARTS = ("network",)


class CoreEntityRecognizer(Predictor):
    """A loaded core-entity model. Create it with `load`. It is thread-safe and picklable."""

    kind, text_field = "core_entity", "content"

    def __init__(self, directories: Sequence[ModelDirectory], threads: int | None, exact: bool) -> None:
        """The outputs of several `directories` (the teachers of one training run) are averaged."""
        super().__init__(directories, threads, exact=exact)
        self._directory = directories[0]
        self.settings = CoreSettings.from_config(directories[0].config)
        self._sessions = [
            session for directory in directories for session in self._open_sessions(directory, PARTS, exact)
        ]
        self.vocabulary = self._get_vocabulary(directories[0])
        self._method = create_method(self.settings, self.vocabulary)

    @classmethod
    def load(cls, path: PathLike | None = None, exact: bool = False, threads: int | None = None) -> Self:
        """Load a model.

        Args:
            path: A model directory, or None for the bundled model.
            exact: Compute in float32 instead of int8.
            threads: The number of inference threads. None uses every available core.

        Returns:
            The recognizer.
        """
        return cls([cls.open_directory(path)], threads, exact)

    def recognize(self, text: str) -> CoreEntity | None:
        """Find the core entity of one text.

        Args:
            text: A string of any length.

        Returns:
            The entity, with offsets into `text`, or None if the text has no candidate.
        """
        (entity,) = self._recognize(make_single_chunk(text))
        return entity

    def recognize_many(self, texts: Iterable[str]) -> Iterator[CoreEntity | None]:
        """Find the core entities of a stream of texts, in batches.

        Args:
            texts: An iterable of strings, consumed lazily.

        Returns:
            An iterator with one `CoreEntity` or None per text, in input order.
        """
        return self._recognize(make_text_chunks(texts))

    def predict_files(
        self,
        inputs: Source,
        out: PathLike,
        *,
        column: str | None = None,
        split: SplitMode = "lines",
        skip_bad: bool = False,
        scheduler: str | None = None,
    ) -> PredictionCounts:
        """Predict files, as `kg2019 core predict` does. Repeating an interrupted call resumes it.

        Args:
            inputs: Input files or directories.
            out: The output path.
            column: The field that holds the text. None detects it.
            split: What one row of plain text is: "lines", "paragraphs" or "files".
            skip_bad: Report malformed rows and continue, instead of raising `UserError`.
            scheduler: The address of a Dask scheduler. None predicts in this process.

        Returns:
            The row counts of the run.
        """
        return predict_files(self, inputs, out, column, skip_bad, scheduler, split=split)

    def predict_chunks(self, chunks: Chunks) -> Iterator[Prediction]:
        for entity in self._recognize(chunks):
            if entity:
                yield {"core_entity": [entity.entity], "span": entity.span, "score": entity.score}
            else:
                yield {"core_entity": [], "span": None, "score": 0.0}

    def keras_model(self) -> keras.Model:
        """Build the Keras network.

        Returns:
            A new float32 model with the stored weights.
        """
        from kg2019.core_entity.network import build_network
        from kg2019.engine.weights import build_with_weights

        sizes = self.vocabulary.size, self.vocabulary.word_width
        return build_with_weights(lambda: build_network(self.settings, *sizes), self._directory.read(WEIGHTS))

    def _recognize(self, chunks: Chunks) -> Iterator[CoreEntity | None]:
        run = self._sessions[0] if len(self._sessions) == 1 else self._average_outputs
        return predict_entities(chunks, self._method, run, self._threads, self.settings.normalize)

    def _average_outputs(self, inputs: Arrays) -> Arrays:
        """Average the sessions' probabilities. Outputs and result are log-probabilities."""
        outputs = [session(inputs) for session in self._sessions]
        return {
            name: np.logaddexp.reduce([output[name] for output in outputs]) - np.log(len(outputs))
            for name in outputs[0]
        }
