"""Converts the official SKE download to train.jsonl, dev.jsonl, test.jsonl and schema.jsonl.

    python -m tools.prepare_ske DATA runs/ske

DATA is a directory or a zip archive. Its files keep their official names, and each may be zipped or gzipped.
"""

import argparse
import gzip
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from kg2019.text.normalization import make_deduplication_key
from tools.line_files import Row, format_json_line, read_lines, write_lines
from tools.training_sets.label_repairs import Triple, is_first_release, repair_triples

type SourceFile = Path | zipfile.Path

# In order of preference. The competition published a first test set, and then the complete one.
OFFICIAL_NAMES = {
    "train": ["train_data.json"],
    "dev": ["dev_data.json"],
    "test": ["test_data_postag.json", "test_data.json", "test1_data_postag.json", "test1_data.json"],
    "schema": ["all_50_schemas"],
}


def list_files(path: SourceFile) -> Iterator[SourceFile]:
    """Yield the files below `path`, including the members of zip archives."""
    if path.is_dir():
        children: Iterable[SourceFile] = path.iterdir()
        for child in sorted(children, key=str):
            if not child.name.startswith("."):
                yield from list_files(child)
    elif path.name.lower().endswith(".zip"):
        try:
            yield from list_files(zipfile.Path(path if isinstance(path, Path) else path.open("rb")))
        except zipfile.BadZipFile:
            raise SystemExit(f"{path} is not a valid zip archive. Download it again.") from None
    else:
        yield path


def find_official_files(data_path: Path) -> dict[str, SourceFile]:
    """Map each key of OFFICIAL_NAMES to its file. Only the test file is optional."""
    if not data_path.exists():
        raise SystemExit(f"{data_path} does not exist. Give the directory or zip archive of the SKE download.")
    files = {path.name.removesuffix(".gz"): path for path in list_files(data_path)}
    official_files = {}
    for role, names in OFFICIAL_NAMES.items():
        if name := next((name for name in names if name in files), None):
            official_files[role] = files[name]
        elif role != "test":
            raise SystemExit(f"{data_path} has no {names[0]}, plain, zipped or gzipped. See docs/reproduce.md.")
    return official_files


def parse_row(line: bytes, required_fields: Sequence[str], location: str) -> Row:
    with suppress(ValueError, KeyError, TypeError):
        fields = json.loads(line)
        if all(isinstance(fields[name], list if name == "spo_list" else str) for name in required_fields):
            return {name: fields[name] for name in required_fields}
    raise SystemExit(f"{location}: expected a JSON object with {', '.join(required_fields)}. Download it again.")


def read_rows(path: SourceFile, required_fields: Sequence[str]) -> list[Row]:
    """Read the `required_fields` of each JSON line. `postag`, which is most of an official file, is dropped."""
    rows = []
    with path.open("rb") as stream:
        try:
            for line_number, line in enumerate(gzip.GzipFile(fileobj=stream) if path.suffix == ".gz" else stream, 1):
                if line.strip():
                    rows.append(parse_row(line, required_fields, f"{path}, line {line_number}"))
        except gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError:
            raise SystemExit(f"{path} is corrupt. Download it again.") from None
    if not rows:
        raise SystemExit(f"{path} is empty. Download it again.")
    return rows


def prepare_training_rows(rows: list[Row], dev_rows: list[Row]) -> list[Row]:
    """Remove the rows that repeat a dev text, and repair the labels if they are the first release's."""
    labels = (spo for row in rows for spo in row["spo_list"])
    if not all(isinstance(spo, dict) and isinstance(spo.get(name), str) for spo in labels for name in Triple._fields):
        raise SystemExit("train_data.json has a label without three named strings. Give SKE (DuIE 1.0), not DuIE 2.0.")
    dev_keys = {make_deduplication_key(row["text"]) for row in dev_rows}
    labelled_texts = [
        (row["text"], [Triple(*map(spo.get, Triple._fields)) for spo in row["spo_list"]])
        for row in rows
        if make_deduplication_key(row["text"]) not in dev_keys
    ]
    print(f"{len(labelled_texts):,} training rows, without {len(rows) - len(labelled_texts):,} that repeat a dev text.")
    if is_first_release(labelled_texts):
        print("The labels are the first release's: repairing birth dates, birthplaces and marriages.")
        labelled_texts = [(text, repair_triples(text, triples)) for text, triples in labelled_texts]
    return [{"text": text, "spo_list": [triple._asdict() for triple in triples]} for text, triples in labelled_texts]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_path", type=Path, metavar="DATA")
    parser.add_argument("output_directory", type=Path, metavar="OUT")
    options = parser.parse_args(arguments)

    files = find_official_files(options.data_path)
    dev_rows = read_rows(files["dev"], ["text", "spo_list"])
    if "test" not in files:
        print(f"{options.data_path} has no test file, so test.jsonl holds the dev texts.")
    rows_by_role = {
        "train": prepare_training_rows(read_rows(files["train"], ["text", "spo_list"]), dev_rows),
        "dev": dev_rows,
        "test": read_rows(files.get("test", files["dev"]), ["text"]),
        "schema": read_rows(files["schema"], ["subject_type", "predicate", "object_type"]),
    }
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for role, rows in rows_by_role.items():
        path, lines = options.output_directory / f"{role}.jsonl", list(map(format_json_line, rows))
        # A finished model beside these files is reused, so it must not be paired with other training data.
        if role != "test" and path.exists() and list(read_lines(path)) != lines:
            raise SystemExit(f"{path} holds other data. Delete {options.output_directory}, or choose another OUT.")
        write_lines(path, lines)


if __name__ == "__main__":
    main()
