"""Writes the files that the bundled models and their teacher train on.

python -m tools.make_training_sets DATA OUT [--sets ske labelled corpus core]

DATA is the data directory of docs/model-card.md. With only SKE's official download in DATA/ske, pass `--sets ske`.

    ske       ske.jsonl: SKE's training rows, with revised or repaired labels
    labelled  labelled.jsonl: ske.jsonl, DuIE 2.0's other sentences, generated rows, and real negatives
    corpus    corpus.txt: sentences for the teacher to label; corpus-sources.txt: the source of each line
    core      core-train.jsonl and core-dev.jsonl: the three COTE sites

A row's optional "predicates" lists the only predicates whose absence from its "spo_list" is a negative.
No output has a text of a dev or test file; tools.check_leakage verifies that.
"""

import argparse
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from pathlib import Path
from random import Random

from kg2019.text.normalization import make_deduplication_key
from tools.contrastive import generate_rows
from tools.line_files import Row, read_json_lines, read_texts, write_json_lines, write_lines
from tools.mined_negatives import read_labelled_rows
from tools.training_sets import corpus
from tools.training_sets.counterfactuals import generate_counterfactuals
from tools.training_sets.held_out import collect_keys, is_held_out, read_held_out_keys
from tools.training_sets.labelled_rows import (
    read_data_file,
    read_duie2_rows,
    read_schema,
    read_ske_rows,
    repeat_rare_rows,
)

GENERATED_LABELLED_COUNT, GENERATED_CORPUS_COUNT = 35_000, 120_000
MINED_REPEAT_COUNT, COUNTERFACTUAL_COPY_COUNT, COTE_BAIDU_REPEAT_COUNT = 2, 5, 3
WIKIPEDIA_PLAIN_COUNT, WIKIPEDIA_TOPIC_COUNT = 320_000, 100_000
REVIEW_SENTENCE_COUNT = 50_000
DIANPING_DEV_COUNT = 800


def remove_held_out_rows(rows: Iterable[Row], held_out_keys: set[str], field: str = "text") -> list[Row]:
    return [row for row in rows if not is_held_out(row[field], held_out_keys)]


class SetWriter:
    """Writes each set to `output_directory`. "labelled" reads ske.jsonl there, and "corpus" reads labelled.jsonl."""

    def __init__(self, data_directory: Path, output_directory: Path) -> None:
        self.data_directory, self.output_directory = data_directory, output_directory
        self.held_out_keys = read_held_out_keys(data_directory)

    @cached_property
    def excluded_keys(self) -> set[str]:
        """The held-out keys, and those of the news and Wikipedia text that is reserved for scoring."""
        return self.held_out_keys | collect_keys(corpus.read_scoring_texts(self.data_directory))

    @cached_property
    def ske_rows(self) -> list[Row]:
        return list(read_json_lines(self.output_directory / "ske.jsonl"))

    def write_ske(self) -> None:
        rows = remove_held_out_rows(read_ske_rows(self.data_directory), self.held_out_keys)
        write_json_lines(self.output_directory / "ske.jsonl", rows)

    def write_labelled(self) -> None:
        data_directory = self.data_directory
        ske_keys = {make_deduplication_key(row["text"]) for row in self.ske_rows}
        real_rows = list(repeat_rare_rows([*self.ske_rows, *read_duie2_rows(data_directory, ske_keys)]))
        generated_rows = list(generate_rows(self.ske_rows, GENERATED_LABELLED_COUNT, 0))
        mined_rows = read_labelled_rows(data_directory)
        cue_free_rows: list[Row] = [
            {"text": sentence, "spo_list": [], "source": "cue_free"}
            for texts, count in (
                (corpus.simplify_texts(corpus.shuffle_texts(corpus.read_wikipedia(data_directory))), 6_000),
                (corpus.read_reviews(data_directory), 3_000),
                (corpus.read_news(data_directory), 3_000),
            )
            for sentence in corpus.select_cue_free_sentences(texts, self.excluded_keys, count)
        ]
        swapped_rows = generate_counterfactuals(mined_rows, self.ske_rows, COUNTERFACTUAL_COPY_COUNT)
        mined_rows = [*mined_rows * MINED_REPEAT_COUNT, *swapped_rows]
        rows = real_rows + generated_rows + mined_rows + cue_free_rows
        schema = read_schema(data_directory)
        for row in generated_rows + mined_rows:
            row["spo_list"] = [spo | schema[spo["predicate"]] for spo in row["spo_list"]]
        write_json_lines(self.output_directory / "labelled.jsonl", remove_held_out_rows(rows, self.excluded_keys))

    def write_corpus(self) -> None:
        data_directory, excluded_keys = self.data_directory, self.excluded_keys
        news = corpus.read_news(data_directory)
        paragraphs = corpus.simplify_texts(corpus.read_wikipedia(data_directory))
        texts_by_source: dict[str, Iterable[str]] = {
            "ske": read_texts(data_directory / "ske/unlabelled.json"),
            "baike": read_texts(data_directory / "corpus/baike.txt.gz"),
            "news": [*news, *corpus.select_sentences(news, excluded_keys)],
            "wikipedia": corpus.select_wikipedia_sentences(
                paragraphs, excluded_keys, WIKIPEDIA_PLAIN_COUNT, WIKIPEDIA_TOPIC_COUNT
            ),
            "reviews": islice(
                corpus.select_sentences(corpus.read_reviews(data_directory), excluded_keys), REVIEW_SENTENCE_COUNT
            ),
            "generated": (row["text"] for row in generate_rows(self.ske_rows, GENERATED_CORPUS_COUNT, 1)),
        }
        seen_keys = set(map(make_deduplication_key, read_texts(self.output_directory / "labelled.jsonl")))
        sources_by_text = {}
        for source, texts in texts_by_source.items():
            for text in map(str.strip, texts):
                key = make_deduplication_key(text)
                if key not in seen_keys and corpus.is_usable_sentence(text) and not is_held_out(text, excluded_keys):
                    seen_keys.add(key)
                    sources_by_text[text] = source
        write_lines(self.output_directory / "corpus.txt", sources_by_text)
        write_lines(self.output_directory / "corpus-sources.txt", sources_by_text.values())

    def write_core(self) -> None:
        baidu_rows, dianping_rows, mafengwo_rows = (
            remove_held_out_rows(
                read_data_file(self.data_directory, f"core_entity/{name}.json"), self.held_out_keys, "content"
            )
            for name in ("train", "dianping_train", "mafengwo_train")
        )
        dianping_dev_rows = Random(0).sample(dianping_rows, DIANPING_DEV_COUNT)
        train_rows = baidu_rows * COTE_BAIDU_REPEAT_COUNT + dianping_rows + mafengwo_rows
        train_rows = remove_held_out_rows(train_rows, collect_keys(x["content"] for x in dianping_dev_rows), "content")
        write_json_lines(self.output_directory / "core-train.jsonl", train_rows)
        dev_rows = [*read_data_file(self.data_directory, "core_entity/dev.json"), *dianping_dev_rows]
        write_json_lines(self.output_directory / "core-dev.jsonl", dev_rows)


SET_WRITERS = {
    "ske": SetWriter.write_ske,
    "labelled": SetWriter.write_labelled,
    "corpus": SetWriter.write_corpus,
    "core": SetWriter.write_core,
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    parser.add_argument("--sets", nargs="+", choices=SET_WRITERS, default=SET_WRITERS)
    arguments = parser.parse_args(argv)
    writer = SetWriter(arguments.data_directory, arguments.output_directory)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name, write_set in SET_WRITERS.items():
        if name in arguments.sets:
            write_set(writer)


if __name__ == "__main__":
    main()
