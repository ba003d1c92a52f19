"""Trains the bundled word vectors, on no dev or test text: python -m tools.make_vectors DATA OUT.bin"""

import logging
import sys
import tempfile
from itertools import chain
from pathlib import Path

from kg2019.training.word2vec import train_vectors
from tools.line_files import read_texts, write_json_lines
from tools.training_sets.corpus import read_news, read_reviews, read_wikipedia
from tools.training_sets.held_out import is_held_out, read_held_out_keys

TASK_FILES = "ske/train_data.json.gz", "ske/unlabelled.json", "core_entity/train.json"
WORD_COUNT, EPOCH_COUNT = 80_000, 2


def main(data_directory: Path, output_path: Path) -> None:
    held_out_keys = read_held_out_keys(data_directory)
    task_texts = chain.from_iterable(read_texts(data_directory / name) for name in TASK_FILES)
    general_texts = chain(read_wikipedia(data_directory), read_news(data_directory), read_reviews(data_directory))
    with tempfile.TemporaryDirectory() as directory:
        task_path, general_path = Path(directory, "task.jsonl"), Path(directory, "general.jsonl")
        for path, texts in (task_path, task_texts), (general_path, general_texts):
            write_json_lines(path, ({"text": text} for text in texts if not is_held_out(text, held_out_keys)))
        # The tasks' text counts twice, so that its words rank within WORD_COUNT and get the last updates.
        train_vectors([task_path, general_path, task_path], output_path, epochs=EPOCH_COUNT, max_words=WORD_COUNT)


if __name__ == "__main__":
    logging.basicConfig(level="INFO")
    main(*map(Path, sys.argv[1:]))
