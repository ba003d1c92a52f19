"""Writes the files that the teacher of the bundled models trains on and labels.

python -m tools.make_training_sets DATA OUT

DATA is the data directory of docs/model-card.md.

    validation.jsonl  the rows of SKE's dev set that select epochs and thresholds
    schema.jsonl      SKE's schema, and the reserved predicates that mark topics
    labelled.jsonl    the teacher's training rows: SKE, DuIE 2.0, negatives, topic and document rows, and COTE-BD
    augmented.jsonl   more generated rows, for the students only
    corpus.jsonl      unlabelled sentences
    core-train.jsonl, core-dev.jsonl, core-corpus.jsonl  the three COTE sites, and unlabelled descriptions

A row's optional "predicates" lists the only predicates whose absence from its "spo_list" is a negative.
No training file has a text of a dev or test file; tools.check_leakage verifies that.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from random import Random

from kg2019.text.normalization import make_deduplication_key
from kg2019.text.topic_marks import OWN_SUBJECT, TOPIC_PREDICATES
from tools.contrastive import generate_rows
from tools.contrastive.entities import collect_entities
from tools.line_files import Row, read_texts, write_json_lines
from tools.mined_negatives import hash_text, read_labelled_rows
from tools.training_sets import corpus
from tools.training_sets.counterfactuals import generate_counterfactuals
from tools.training_sets.document_rows import DocumentRowGenerator
from tools.training_sets.held_out import collect_keys, is_body_held_out, is_held_out, read_held_out_keys
from tools.training_sets.labelled_rows import read_data_file, read_duie2_rows, read_ske_rows, repeat_rare_rows
from tools.training_sets.topic_prefixes import PrefixSampler
from tools.training_sets.topic_rows import TopicRowGenerator, label_topics

VALIDATION_HASHES = Path(__file__).with_name("validation_hashes.txt")
# Rows of templates and edits, topic rows, and document rows.
TEACHER_COUNTS, STUDENT_COUNTS = (35_000, 70_000, 25_000), (70_000, 170_000, 200_000)
MINED_REPEAT_COUNT, COUNTERFACTUAL_COPY_COUNT, COTE_BAIDU_REPEAT_COUNT = 2, 4, 3
WIKIPEDIA_PLAIN_COUNT, WIKIPEDIA_TOPIC_COUNT, WIKIPEDIA_WEAK_LABEL_COUNT = 130_000, 220_000, 8_000
REVIEW_SENTENCE_COUNT, CORE_CORPUS_COUNT, DIANPING_DEV_COUNT = 30_000, 60_000, 800


def remove_held_out_rows(rows: Iterable[Row], held_out_keys: set[str], field: str = "text") -> list[Row]:
    return [row for row in rows if not is_held_out(row[field], held_out_keys)]


class SetWriter:
    def __init__(self, data_directory: Path, output_directory: Path) -> None:
        self.data_directory, self.output_directory = data_directory, output_directory
        self.held_out_keys = read_held_out_keys(data_directory)
        # Some news and Wikipedia text is reserved for scoring too.
        self.excluded_keys = self.held_out_keys | collect_keys(corpus.read_scoring_texts(data_directory))
        self.ske_rows = remove_held_out_rows(read_ske_rows(data_directory), self.held_out_keys)
        ske_keys = {make_deduplication_key(row["text"]) for row in self.ske_rows}
        duie2_rows = remove_held_out_rows(read_duie2_rows(data_directory, ske_keys), self.held_out_keys)
        self.real_rows = list(map(label_topics, repeat_rare_rows(self.ske_rows + duie2_rows)))
        paragraphs = corpus.simplify_texts(corpus.read_wikipedia(data_directory))
        self.wikipedia = list(corpus.read_wikipedia_sentences(paragraphs, self.excluded_keys))
        Random(0).shuffle(self.wikipedia)
        self.prefixes = PrefixSampler(self.real_rows, Random(0))
        self.topic_rows = TopicRowGenerator(self.real_rows, self.prefixes).generate_rows()
        self.document_rows = DocumentRowGenerator(collect_entities(self.ske_rows), self.prefixes).generate_rows()

    def write_sets(self) -> None:
        hashes = set(VALIDATION_HASHES.read_text().split())
        dev_rows = read_data_file(self.data_directory, "ske/dev_data.json")
        validation_rows = (row for row in dev_rows if hash_text(row["text"]) in hashes)
        write_json_lines(self.output_directory / "validation.jsonl", validation_rows)
        reserved = [{"subject_type": "", "predicate": x, "object_type": ""} for x in TOPIC_PREDICATES]
        schema = chain(read_data_file(self.data_directory, "ske/all_50_schemas"), reserved)
        write_json_lines(self.output_directory / "schema.jsonl", schema)
        core_rows = self.write_core_sets()
        labelled_rows = chain(self.real_rows, self.read_negatives(), self.read_weak_topic_labels(), core_rows)
        self.write_rows("labelled.jsonl", chain(labelled_rows, self.generate_rows(TEACHER_COUNTS, seed=0)))
        self.write_rows("augmented.jsonl", self.generate_rows(STUDENT_COUNTS, seed=1))
        self.write_rows("corpus.jsonl", self.read_corpus())

    def write_rows(self, name: str, rows: Iterable[Row]) -> None:
        rows = (row for row in rows if not is_body_held_out(row["text"], self.held_out_keys))
        write_json_lines(self.output_directory / name, remove_held_out_rows(rows, self.excluded_keys))

    def generate_rows(self, counts: tuple[int, int, int], seed: int) -> Iterator[Row]:
        yield from generate_rows(self.ske_rows, counts[0], seed)
        yield from islice(self.topic_rows, counts[1])
        yield from islice(self.document_rows, counts[2])

    def read_negatives(self) -> Iterator[Row]:
        mined_rows = read_labelled_rows(self.data_directory)
        yield from mined_rows * MINED_REPEAT_COUNT
        yield from generate_counterfactuals(mined_rows, self.ske_rows, COUNTERFACTUAL_COPY_COUNT)
        for texts, count in (
            ((sentence for _, sentence in self.wikipedia), 6_000),
            (corpus.read_reviews(self.data_directory), 3_000),
            (corpus.read_news(self.data_directory), 3_000),
        ):
            for sentence in corpus.select_cue_free_sentences(texts, self.excluded_keys, count):
                yield {"text": sentence, "spo_list": [], "source": "cue_free"}

    def read_weak_topic_labels(self) -> Iterator[Row]:
        """Yield Wikipedia's sentences whose own subject is a headword or is absent, with no other label."""
        headword_rows, implicit_rows = list[Row](), list[Row]()
        for topic, sentence in self.wikipedia:
            if not topic and (headword := corpus.HEADWORD.match(sentence)):
                headword_rows.append({"text": sentence, "topics": [[OWN_SUBJECT, headword[1].strip("《》")]]})
            elif corpus.IMPLICIT_SUBJECT.match(sentence) and "《" not in sentence and "妻" not in sentence:
                implicit_rows.append({"text": f"{topic}|{sentence}", "topics": []})
        for row in headword_rows[:WIKIPEDIA_WEAK_LABEL_COUNT] + implicit_rows[:WIKIPEDIA_WEAK_LABEL_COUNT]:
            yield row | {"spo_list": [], "source": "wikipedia", "predicates": []}

    def read_corpus(self) -> Iterator[Row]:
        data_directory, random = self.data_directory, self.prefixes.random
        news, topics = corpus.read_news(data_directory), {sentence: topic for topic, sentence in self.wikipedia}
        topic_sentences = corpus.sample_by_cue((x for x, topic in topics.items() if topic), WIKIPEDIA_TOPIC_COUNT)
        reviews = corpus.select_sentences(corpus.read_reviews(data_directory), self.excluded_keys)
        texts_by_source: list[tuple[str, Iterable[str]]] = [
            ("ske", read_texts(data_directory / "ske/unlabelled.json")),
            ("baike", read_texts(data_directory / "corpus/baike.txt.gz")),
            ("news", [*news, *corpus.select_sentences(news, self.excluded_keys)]),
            ("wikipedia", (sentence for topic, sentence in self.wikipedia if not topic)),
            ("wikipedia", corpus.sample_by_cue(topics, WIKIPEDIA_PLAIN_COUNT)),
            ("reviews", islice(reviews, REVIEW_SENTENCE_COUNT)),
        ]
        seen_keys = {make_deduplication_key(row["text"]) for row in self.real_rows}
        for source, texts in texts_by_source:
            for text in map(str.strip, texts):
                if (key := make_deduplication_key(text)) not in seen_keys and corpus.is_usable_sentence(text):
                    seen_keys.add(key)
                    # A topic must not make the network find facts in text that is about something else.
                    has_topic = source in ("news", "reviews", "baike") and random.random() < 0.3
                    if not (has_topic and is_held_out(text, self.excluded_keys)):
                        yield {
                            "text": (self.prefixes.sample_unrelated_prefix() if has_topic else "") + text,
                            "source": source,
                        }
        for sentence in topic_sentences:
            distractor = f"{self.prefixes.sample_topic()}|" if random.random() < 0.2 else ""
            prefix = random.choice((f"{topics[sentence]}|{distractor}", f"{distractor}{topics[sentence]}|"))
            yield {"text": prefix + sentence, "source": "wikipedia"}

    def write_core_sets(self) -> list[Row]:
        """Return COTE-BD as rows for the teacher, which reads their core entity as an own subject."""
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
        ske_texts = [row["text"] for row in Random(0).sample(self.ske_rows, min(CORE_CORPUS_COUNT, len(self.ske_rows)))]
        leads = islice((sentence for topic, sentence in self.wikipedia if not topic), CORE_CORPUS_COUNT // 2)
        self.write_rows("core-corpus.jsonl", ({"text": text, "source": "core"} for text in chain(ske_texts, leads)))
        return [
            {"text": x["content"], "spo_list": [], "source": "core", "predicates": []}
            | {"topics": [[OWN_SUBJECT, x["core_entity"][0]]]}
            for x in baidu_rows * 2
        ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    arguments = parser.parse_args(argv)
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    SetWriter(arguments.data_directory, arguments.output_directory).write_sets()


if __name__ == "__main__":
    main()
