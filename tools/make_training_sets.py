"""Writes the files that the bundled models train on.

python -m tools.make_training_sets DATA OUT

DATA is the data directory of docs/model-card.md.

    validation.jsonl  the rows of SKE's dev set that select epochs and thresholds
    schema.jsonl      SKE's schema, and the reserved predicates that mark topics
    core.jsonl, core-dev.jsonl  the three COTE sites
    tiny.jsonl        SKE, DuIE 2.0, negatives, and generated sentences, topic rows and document rows
    triples.jsonl     the same without DuIE 2.0 and repeated rows, and with other generated rows

No training file has a text of a dev or test file; tools.check_leakage verifies that.
"""

import argparse
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from random import Random

from kg2019.text.normalization import make_deduplication_key
from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES
from tools.contrastive import generate_rows
from tools.contrastive.entities import collect_entities
from tools.line_files import Row, write_json_lines
from tools.mined_negatives import hash_text, read_labelled_rows
from tools.training_sets import corpus
from tools.training_sets.counterfactuals import generate_counterfactuals
from tools.training_sets.document_rows import DocumentRowGenerator
from tools.training_sets.held_out import collect_keys, is_body_held_out, is_held_out, read_held_out_keys
from tools.training_sets.labelled_rows import (
    read_data_file,
    read_duie2_rows,
    read_schema,
    read_ske_rows,
    repeat_rare_rows,
)
from tools.training_sets.span_labels import SpanLabeller
from tools.training_sets.topic_prefixes import PrefixSampler
from tools.training_sets.topic_rows import TopicRowGenerator, label_topics

VALIDATION_HASHES = Path(__file__).with_name("validation_hashes.txt")
# Generated sentences, topic rows and document rows.
TINY_COUNTS, TRIPLES_COUNTS = (30_000, 65_000, 50_000), (28_000, 36_000, 56_000)
COUNTERFACTUAL_COPY_COUNT, CUE_FREE_COUNT = 3, 2_500
# A mined row labels only some predicates. With the wording of another one, it would be a false negative.
STATEMENT_PATTERNS = {
    "国籍": "[是为，]一?[位名]?[^，。]{0,4}[国兰本牙利斯]籍?的?一?[位名男女职]",
    "人口数量": "人口",
    "面积": "面积",
    "海拔": "海拔",
    "出生地": "出生[于在]|生于|出身",
    "毕业院校": "毕业于",
    "成立日期": "[成创]立于|创[建办]于",
    "导演": "执导",
    "主演": "主演",
}
COTE_BAIDU_REPEAT_COUNT, MAFENGWO_COUNT, DIANPING_DEV_COUNT = 2, 25_000, 800


def remove_held_out_rows(rows: Iterable[Row], held_out_keys: set[str], field: str = "text") -> list[Row]:
    return [row for row in rows if not is_held_out(row[field], held_out_keys)]


class SetWriter:
    def __init__(self, data_directory: Path, output_directory: Path) -> None:
        self.data_directory, self.output_directory = data_directory, output_directory
        self.schema = read_schema(data_directory)
        self.held_out_keys = read_held_out_keys(data_directory)
        # Some news and Wikipedia text is reserved for scoring too.
        self.excluded_keys = self.held_out_keys | collect_keys(corpus.read_scoring_texts(data_directory))
        self.ske_rows = remove_held_out_rows(read_ske_rows(data_directory), self.held_out_keys)
        ske_keys = {make_deduplication_key(row["text"]) for row in self.ske_rows}
        duie2_rows = remove_held_out_rows(read_duie2_rows(data_directory, ske_keys), self.held_out_keys)
        self.real_rows = list(map(self.label_subject, repeat_rare_rows(self.ske_rows + duie2_rows)))
        self.prefixes = PrefixSampler(self.real_rows, Random(0))
        self.labeller, self.entity_pools = SpanLabeller(self.ske_rows), collect_entities(self.ske_rows)

    def write_sets(self) -> None:
        hashes = set(VALIDATION_HASHES.read_text().split())
        dev_rows = read_data_file(self.data_directory, "ske/dev_data.json")
        validation_rows = (row for row in dev_rows if hash_text(row["text"]) in hashes)
        write_json_lines(self.output_directory / "validation.jsonl", validation_rows)
        reserved = [{"subject_type": "", "predicate": x, "object_type": ""} for x in TOPIC_PREDICATES]
        schema = chain(read_data_file(self.data_directory, "ske/all_50_schemas"), reserved)
        write_json_lines(self.output_directory / "schema.jsonl", schema)
        self.write_core_sets()
        negatives = [*self.read_mined_rows(), *self.read_cue_free_rows()]
        self.write_rows("tiny.jsonl", chain(self.real_rows, negatives, self.generate_rows(TINY_COUNTS, seed=0)))
        ske_rows = map(self.label_subject, self.ske_rows)
        self.write_rows("triples.jsonl", chain(ske_rows, negatives, self.generate_rows(TRIPLES_COUNTS, seed=1)))

    def write_rows(self, name: str, rows: Iterable[Row]) -> None:
        rows = (row for row in rows if not is_body_held_out(row["text"], self.held_out_keys))
        labelled_rows = map(self.labeller.label_row, remove_held_out_rows(rows, self.excluded_keys))
        write_json_lines(self.output_directory / name, labelled_rows)

    def label_subject(self, row: Row) -> Row:
        """Mark the own subject of a sentence: a labelled entity that it is about, or else its headword."""
        types = {"subject_type": "", "object_type": ""}
        row = label_topics(row | {"spo_list": [x | self.schema.get(x["predicate"], types) for x in row["spo_list"]]})
        if "topics" not in row and (headword := corpus.HEADWORD.match(row["text"])):
            return row | {"topics": [[OWN_SUBJECT, headword[1].strip("《》")]]}
        return row

    def generate_rows(self, counts: tuple[int, int, int], seed: int) -> Iterator[Row]:
        prefixes = PrefixSampler(self.real_rows, Random(seed))
        yield from map(self.label_subject, generate_rows(self.ske_rows, counts[0], seed))
        yield from islice(TopicRowGenerator(self.real_rows, prefixes).generate_rows(), counts[1])
        yield from islice(DocumentRowGenerator(self.entity_pools, prefixes).generate_rows(), counts[2])

    def read_mined_rows(self) -> Iterator[Row]:
        rows = [
            row
            for row in read_labelled_rows(self.data_directory)
            if not any(x not in row["predicates"] and re.search(y, row["text"]) for x, y in STATEMENT_PATTERNS.items())
        ]
        copies = generate_counterfactuals(rows, self.ske_rows, COUNTERFACTUAL_COPY_COUNT)
        return map(self.label_subject, chain(rows, copies))

    def read_cue_free_rows(self) -> Iterator[Row]:
        """Yield real sentences that state no fact: with their own subject, after their topic, or after another one."""
        paragraphs = corpus.simplify_texts(corpus.read_wikipedia(self.data_directory))
        sentences = [
            x for x in corpus.read_wikipedia_sentences(paragraphs, self.excluded_keys) if corpus.is_cue_free(x[1])
        ]
        Random(0).shuffle(sentences)
        texts = [x for topic, x in sentences if not topic][:CUE_FREE_COUNT]
        texts += [f"{topic}|{x}" for topic, x in sentences if topic][: 2 * CUE_FREE_COUNT]
        for source_texts in corpus.read_reviews(self.data_directory), corpus.read_news(self.data_directory):
            cue_free = filter(corpus.is_cue_free, corpus.select_sentences(source_texts, self.excluded_keys))
            for index, text in enumerate(islice(cue_free, CUE_FREE_COUNT)):
                texts.append(text if index % 3 else self.prefixes.sample_unrelated_prefix() + text)
        rows: Iterator[Row] = ({"text": text, "spo_list": [], "source": "cue_free"} for text in texts)
        return (row if "|" in row["text"] else self.label_subject(row) for row in rows)

    def write_core_sets(self) -> None:
        baidu_rows, dianping_rows, mafengwo_rows = (
            remove_held_out_rows(
                read_data_file(self.data_directory, f"core_entity/{name}.json"), self.held_out_keys, "content"
            )
            for name in ("train", "dianping_train", "mafengwo_train")
        )
        dianping_dev_rows = Random(0).sample(dianping_rows, DIANPING_DEV_COUNT)
        Random(0).shuffle(mafengwo_rows)
        train_rows = baidu_rows * COTE_BAIDU_REPEAT_COUNT + dianping_rows + mafengwo_rows[:MAFENGWO_COUNT]
        train_rows = remove_held_out_rows(train_rows, collect_keys(x["content"] for x in dianping_dev_rows), "content")
        write_json_lines(self.output_directory / "core.jsonl", train_rows)
        dev_rows = [*read_data_file(self.data_directory, "core_entity/dev.json"), *dianping_dev_rows]
        write_json_lines(self.output_directory / "core-dev.jsonl", dev_rows)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    arguments = parser.parse_args(argv)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    SetWriter(arguments.data_directory, arguments.output_directory).write_sets()


if __name__ == "__main__":
    main()
