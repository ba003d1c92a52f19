"""Makes every file of kg2019/pretrained from random weights: python -m tools.make_models DATA WORK

DATA is the data directory of docs/model-card.md. A stage whose output is in WORK is skipped, and an interrupted
training resumes.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kg2019 import Extractor
from kg2019.io.atomic import write_file
from kg2019.storage.model_directory import (
    BUNDLED_VECTORS,
    PRETRAINED,
    VECTORS,
    ModelDirectory,
    add_config,
    exclude_shared_files,
)


class Stage(NamedTuple):
    output: str  # the last file that it writes, in WORK
    command: str  # the arguments of `python -m`


def format_settings(**settings: object) -> str:
    return " ".join(f"--set {name}={value}" for name, value in settings.items())


DATA_STAGES = [
    Stage("triples.jsonl", "tools.make_training_sets DATA WORK"),
    Stage("words.bin", "tools.make_vectors DATA WORK/words.bin"),
    Stage("", "tools.check_leakage DATA WORK/tiny.jsonl WORK/triples.jsonl WORK/core.jsonl"),
]
COMMON_OPTIONS = format_settings(optimizer="muon", window=256, gate_dropout=0)
EXTRACTOR_OPTIONS = " ".join(
    (
        f"--schema WORK/schema.jsonl --dev WORK/validation.jsonl {COMMON_OPTIONS}",
        format_settings(context="document", ske_rules="true", across_sentences="false", min_char_count=4),
        format_settings(batch_size=192, subjects_per_row=2, dropout=0.05, weight_decay=0.05),
        format_settings(swap_rate=0.2, negative_rate=0),
    )
)
# `deep` continues `base` with more blocks, which start near the identity.
PRETRAINING_STAGES = [
    Stage(
        "base",
        f"kg2019 train --pseudo-labels WORK/tiny.jsonl --vectors WORK/words.bin --preset tiny {EXTRACTOR_OPTIONS} "
        f"{format_settings(dilations='1,3,7', attention_heads=2, epochs=2, learning_rate=0.005)} --out WORK/base",
    ),
    Stage(
        "deep",
        f"kg2019 train --pseudo-labels WORK/triples.jsonl --init WORK/base {EXTRACTOR_OPTIONS} "
        f"{format_settings(dilations='1,3,7,12,1', epochs=1, learning_rate=0.004)} --out WORK/deep",
    ),
]
# These run concurrently: two single-threaded trainings process more rows than one on two cores.
EXTRACTOR_STAGES = [
    Stage(
        name,
        f"kg2019 train --pseudo-labels WORK/{name}.jsonl --init WORK/{init} {EXTRACTOR_OPTIONS} --threads 1 "
        f"{format_settings(epochs=2, learning_rate=0.004, seed=1)} --out WORK/{name}",
    )
    for name, init in (("triples", "deep"), ("tiny", "base"))
]
RECOGNIZER_STAGE = Stage(
    "core_entity",
    f"kg2019 core train WORK/core.jsonl --dev WORK/core-dev.jsonl --init WORK/triples {COMMON_OPTIONS} --threads 1 "
    f"{format_settings(epochs=3, learning_rate=0.003, batch_size=128, min_char_count=3)} "
    f"{format_settings(dropout=0.2, weight_decay=0.1, swap_rate=0.35)} --out WORK/core_entity",
)
# Selected on validation.jsonl, in int8.
EXTRACTOR_THRESHOLDS = {"start_threshold": 0.4, "end_threshold": 0.32, "min_score": 0.6}


def run_stage(stage: Stage, data_directory: Path, work_directory: Path) -> None:
    if not (stage.output and (work_directory / stage.output).exists()):
        print(stage.command, file=sys.stderr)
        commit = subprocess.check_output(["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"])
        write_file(work_directory / "commits" / (stage.output or "check"), commit)
        directories = {"DATA": data_directory, "WORK": work_directory}
        paths = (argument.partition("/") for argument in stage.command.split())
        arguments = [str(directories[x] / rest) if x in directories else x + slash + rest for x, slash, rest in paths]
        if status := subprocess.call([sys.executable, "-m", *arguments]):
            raise SystemExit(status)


def hash_inputs(data_directory: Path) -> dict[str, str]:
    paths = sorted(x for name in ("ske", "duie2", "corpus", "core_entity") for x in (data_directory / name).glob("*"))
    return {x.relative_to(data_directory).as_posix(): hashlib.sha256(x.read_bytes()).hexdigest() for x in paths}


def bundle_model(source: Path, target: Path, provenance: dict[str, object]) -> bytes:
    """Replace `target` by the model in `source` without its word vectors, and return those."""
    model = ModelDirectory.open(source, None)
    config = model.config | {"training": model.config["training"] | provenance}
    if config["kind"] == Extractor.kind:
        config["settings"] |= EXTRACTOR_THRESHOLDS
    files = add_config(config["kind"], config, {name: model.read(name) for name in config["files"]})
    shutil.rmtree(target, ignore_errors=True)
    for name, content in exclude_shared_files(files).items():
        write_file(target / name, content)
    return files[VECTORS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("work_directory", type=Path, metavar="WORK")
    arguments = parser.parse_args()
    run = partial(run_stage, data_directory=arguments.data_directory, work_directory=arguments.work_directory)
    for stage in DATA_STAGES + PRETRAINING_STAGES:
        run(stage)
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, EXTRACTOR_STAGES))
    run(RECOGNIZER_STAGE)
    inputs = hash_inputs(arguments.data_directory)
    for name, command in *EXTRACTOR_STAGES, RECOGNIZER_STAGE:
        commit = (arguments.work_directory / "commits" / name).read_text().strip()
        provenance: dict[str, object] = {"commit": commit, "command": command, "input_sha256": inputs}
        write_file(BUNDLED_VECTORS, bundle_model(arguments.work_directory / name, PRETRAINED / name, provenance))


if __name__ == "__main__":
    main()
