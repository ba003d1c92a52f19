"""A union model (`train --keep-predicates`): a fine-tuned network and its base, each predicting its own schema."""

import json

from kg2019.storage.fingerprints import compute_fingerprint
from kg2019.storage.model_directory import CONFIG, SHARED, ModelDirectory, add_config, exclude_shared_files
from kg2019.triples.rendering import Extraction


def build_union_files(base: ModelDirectory, fine_tuned_files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the files of a directory with both models as members. They must not have different `SHARED` files."""
    files, shared_files, configs = dict[str, bytes](), dict[str, bytes](), {}
    for member, member_files in ("fine-tuned", fine_tuned_files), ("base", base.read_all_files()):
        shared_files |= {name: content for name, content in member_files.items() if name in SHARED}
        files |= {f"{member}/{name}": content for name, content in exclude_shared_files(member_files).items()}
        configs[member] = json.loads(files[f"{member}/{CONFIG}"])
        del configs[member]["sha256"]
    schema = {entry[0]: entry for entry in base.config["schema"] + configs["fine-tuned"]["schema"]}
    config = {
        "members": list(configs),
        "member_sha256": list(map(compute_fingerprint, configs.values())),
        "union": True,
        "schema": list(schema.values()),
    }
    return files | add_config(base.config["kind"], config, shared_files)


def merge_extractions(first: Extraction, second: Extraction) -> Extraction:
    """Return the triples of both, sorted by span. A triple that is in both is taken from `first`."""
    keys = {(triple.subject, triple.predicate, triple.object) for triple in first}
    triples = first + [triple for triple in second if (triple.subject, triple.predicate, triple.object) not in keys]
    return Extraction(sorted(triples, key=lambda triple: (triple.subject_span, triple.object_span)), first.text)
