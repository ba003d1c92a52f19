"""brat's standoff format: NAME.ann holds the entities and relations of NAME.txt."""

import re
from itertools import permutations
from pathlib import Path

from kg2019.errors import RowError
from kg2019.io.files import open_text, read_lines
from kg2019.triples.data.formats.standoff import Entity, build_relation, resolve_offsets
from kg2019.triples.types import Label
from kg2019.types import PathLike

CONFIG_FILES = "annotation.conf", "visual.conf", "tools.conf", "kb_shortcuts.conf"
_ENTITY = re.compile(r"(T\S*)\s+(\S+)\s+(\d{1,9})\s+(?:\d+;\d+\s+)*(\d{1,9})(?:\s(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+)\s+(\S+?):(\S+)\s+(\S+?):(\S+)\s*")


def find_annotation_file(path: PathLike) -> Path | None:
    """Return the .ann file of the document that `path` belongs to, if there is one."""
    path = Path(path)
    if path.suffix.lower() == ".ann":
        return path
    return path.with_suffix(".ann") if path.suffix == ".txt" and path.with_suffix(".ann").is_file() else None


def read_document(path: Path) -> tuple[str, list[Label] | None]:
    """Return the text and its labels; None if the .ann file at `path` is empty. Events and notes are ignored."""
    with open_text(path.with_suffix(".txt")) as file:
        file.stream.reconfigure(newline="")  # the offsets count CR
        text = file.read_all()
    entities, relations = {}, []
    for location, line in read_lines(path):
        if match := _ENTITY.fullmatch(line := line.strip()):
            entities[match[1]] = Entity(match[5], match[2], (int(match[3]), int(match[4])))
        elif match := _RELATION.fullmatch(line):
            subject, object_ = match.group(5, 3) if match[2].lower() == "arg2" else match.group(3, 5)
            relations.append((location, subject, match[1], object_))
        elif line.startswith("*") and len(words := line.split()) > 3:  # a symmetric relation
            relations += [(location, subject, words[1], object_) for subject, object_ in permutations(words[2:], 2)]
        elif line[0] not in "EAMN#":
            raise RowError(
                location, "not a brat annotation. Write `T1 TYPE START END TEXT` or `R1 NAME Arg1:T1 Arg2:T2`."
            )
    resolved = resolve_offsets(text, entities)
    labels = [build_relation(location, resolved, *relation) for location, *relation in relations]
    return text, labels if entities else None
