"""Reads SKE and DuIE 2.0 into rows of one format: "text", "spo_list" and "source"."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from kg2019.text.normalization import make_deduplication_key
from tools.line_files import Row, read_json_lines
from tools.training_sets.label_repairs import Triple, merge_revised_triples, repair_triples

type Schema = dict[str, dict[str, str]]

MAX_REPEAT_COUNT = 5
# A predicate with fewer rows than this has its rows repeated, by the square root of the ratio.
COMMON_PREDICATE_ROW_COUNT = 3_000
# The wording of 出生地, 出生日期, 民族, 身高, 字, 出版社, 连载网站 and 目.
SKE_ONLY_CUE = re.compile(
    r"出生|生于|[年月日]生|人[，。,]|人$|[（(][^）)]*\d{3,4}[^）)]*[-－—~～–至]|族[，,人]|身高|[，,（(]字|出版|连载|网[，。的]|首发|目.{1,8}科"
)


def read_data_file(data_directory: Path, name: str, *, is_optional: bool = False) -> Iterator[Row]:
    """Read `name`, or `name`.gz, from `data_directory`."""
    for path in data_directory / name, data_directory / f"{name}.gz":
        if path.exists():
            return read_json_lines(path)
    if is_optional:
        return iter(())
    raise SystemExit(f"{data_directory / name} is missing. docs/model-card.md lists the data files.")


def read_schema(data_directory: Path) -> Schema:
    """Map each predicate to the types in its first line of SKE's schema."""
    schema: Schema = {}
    for line in read_data_file(data_directory, "ske/all_50_schemas"):
        schema.setdefault(line["predicate"], {name: line[name] for name in ("subject_type", "object_type")})
    return schema


def find_entity(text: str, entity: str) -> str:
    """Return `entity` as `text` writes it, ignoring case and spaces, or "" if it does not occur."""
    if (entity := entity.strip()) in text:
        return entity
    match = re.search(r"\s*".join(map(re.escape, "".join(entity.split()))), text, re.IGNORECASE)
    return match[0] if match else ""


def align_triples(text: str, spo_list: Iterable[Row]) -> list[Triple]:
    """Return the triples of `spo_list` whose entities occur in `text`, in that text's spelling."""
    triples = (
        Triple(find_entity(text, spo["subject"]), spo["predicate"], find_entity(text, spo["object"]))
        for spo in spo_list
    )
    return [triple for triple in triples if triple.subject and triple.object]


def make_row(text: str, triples: Iterable[Triple], source: str, schema: Schema) -> Row:
    spo_list = [triple._asdict() | schema[triple.predicate] for triple in dict.fromkeys(triples)]
    return {"text": text, "spo_list": spo_list, "source": source}


def read_ske_rows(data_directory: Path) -> Iterator[Row]:
    """Yield SKE's training rows, with revised labels where a revised file has them and repaired labels elsewhere."""
    schema = read_schema(data_directory)
    revised, partly_revised = (
        {
            make_deduplication_key(row["text"]): row["spo_list"]
            for row in read_data_file(data_directory, name, is_optional=True)
        }
        for name in ("ske/train_revised.json", "ske/train_revised_17.json")
    )
    for row in read_data_file(data_directory, "ske/train_data.json"):
        text = row["text"]
        key = make_deduplication_key(text)
        if key in revised:
            yield make_row(text, align_triples(text, revised[key]), "ske_revised", schema)
            continue
        # train_revised_17 omits a fifth of the triples of its own predicates, so absence from it is no negative.
        triples = repair_triples(text, align_triples(text, row["spo_list"]))
        triples = merge_revised_triples(triples, align_triples(text, partly_revised.get(key, ())))
        yield make_row(text, triples, "ske", schema)


def read_duie2_rows(data_directory: Path, ske_keys: set[str]) -> Iterator[Row]:
    """Yield DuIE 2.0's rows whose deduplication key is not in `ske_keys`, with only SKE's predicates.

    A row that may state a fact for which DuIE 2.0 has no predicate is skipped: it would be a false negative.
    """
    schema = read_schema(data_directory)
    for row in read_data_file(data_directory, "duie2/train_full.json"):
        if make_deduplication_key(text := row["text"]) not in ske_keys and not SKE_ONLY_CUE.search(text):
            spo_list = (x | {"object": x["object"]["@value"]} for x in row["spo_list"] if x["predicate"] in schema)
            yield make_row(text, align_triples(text, spo_list), "duie2", schema)


def repeat_rare_rows(rows: list[Row]) -> Iterator[Row]:
    """Yield each row 1 to MAX_REPEAT_COUNT times, according to its rarest predicate."""
    row_predicates = [{spo["predicate"] for spo in row["spo_list"]} for row in rows]
    row_counts = Counter(predicate for predicates in row_predicates for predicate in predicates)
    for row, predicates in zip(rows, row_predicates, strict=True):
        row_count = min((row_counts[predicate] for predicate in predicates), default=COMMON_PREDICATE_ROW_COUNT)
        yield from [row] * min(max(round((COMMON_PREDICATE_ROW_COUNT / row_count) ** 0.5), 1), MAX_REPEAT_COUNT)
