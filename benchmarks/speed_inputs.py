"""Writes one input of benchmarks.speed: python -m benchmarks.speed_inputs DATA OUT ROWS. The name of OUT selects it.

It prints the number of characters of text in that input.
"""

import runpy
import sys
import textwrap
from collections.abc import Iterable
from itertools import batched, islice
from pathlib import Path
from typing import Any

from kg2019.io.serialization import encode_json_line
from kg2019.io.sources import read_rows


def write_rows(path: Path, rows: Iterable[dict[str, Any]]) -> int:
    character_count = 0
    with path.open("wb") as stream:
        for row in rows:
            stream.write(encode_json_line(row))
            character_count += len(row["text"])
    return character_count


def write_document(path: Path, texts: list[str]) -> None:
    builders = runpy.run_path(str(Path(__file__).parents[1] / "tests/sample_files.py"))
    if path.suffix == ".docx":
        import docx

        document = docx.Document()
        for text in texts:
            document.add_paragraph(text)
        document.save(str(path))
    elif path.suffix == ".pdf":
        lines = [line for text in texts for line in textwrap.wrap(text, 45, initial_indent="\0\0")]
        pages = [
            [(60 + 10 * line.count("\0"), 780 - 16 * index, 10, line.strip("\0")) for index, line in enumerate(page)]
            for page in batched(lines, 45, strict=False)
        ]
        path.write_bytes(builders["build_pdf"](pages))
    else:
        sheet = builders["build_sheet"]([["id", "text"], *enumerate(texts)])
        path.write_bytes(builders["build_workbook"]({"Sheet1": sheet}))


def write_predictions(path: Path, row_count: int) -> None:
    """Write one triple per row. A fifth of the triples are distinct, and each of those has two entities of its own."""

    def create_row(index: int) -> dict[str, Any]:
        key = 7919 * index % max(row_count // 5, 1)
        triple = {"subject": f"作品{key}", "predicate": f"关系{key % 49}", "object": f"人物{key}", "score": 0.9}
        return {"text": f"第{index}句，作品{key}的作者是人物{key}。", "spo_list": [triple]}

    write_rows(path, map(create_row, range(row_count)))


def write_input(data: Path, path: Path, row_count: int) -> int:
    if path.stem == "predictions":
        write_predictions(path, row_count)
        return 0
    if path.stem == "paragraphs":
        texts = [row.text for row in islice(read_rows(data / "corpus/zhwiki.txt.gz"), row_count)]
        rows = [{"text": "".join(x for x in text if x.isprintable() and x <= "\uffff")} for text in texts]
    else:
        rows = [row.fields for row in islice(read_rows(data / "ske/dev_data.json.gz"), row_count)]
    if path.suffix == ".jsonl":
        return write_rows(path, rows)
    write_document(path, texts := [" ".join(row["text"].split()) for row in rows])
    return sum(map(len, texts))


if __name__ == "__main__":
    print(write_input(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])))
