"""Makes every file of kg2019/pretrained from random weights: python -m tools.make_models DATA WORK

DATA is the data directory of docs/model-card.md. A stage whose output is in WORK is skipped, and an interrupted
training resumes. It distils BERT, which needs a GPU and the dependency group `teacher`.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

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


def list_data_stages() -> list[Stage]:
    inputs = " ".join(f"WORK/{name}.jsonl" for name in ("labelled", "augmented", "corpus", "core-corpus"))
    return [
        Stage("corpus.jsonl", "tools.make_training_sets DATA WORK"),
        Stage("words.bin", "tools.make_vectors DATA WORK/words.bin"),
        Stage("teacher/weights.pt", "tools.bert_teacher train WORK WORK/teacher --schema DATA/ske/all_50_schemas"),
        Stage("core-corpus.labels", f"tools.bert_teacher label WORK/teacher {inputs}"),
        Stage("extractor.jsonl", "tools.make_distillation_set WORK"),
        Stage("", "tools.check_leakage DATA WORK/extractor.jsonl WORK/core.jsonl"),
    ]


def list_model_stages() -> list[Stage]:
    common = "--vectors WORK/words.bin " + format_settings(
        attention_heads=2, gate_dropout=0, window=256, optimizer="muon", learning_rate=0.004, precision="mixed_bfloat16"
    )
    extractor = " ".join(
        (
            "kg2019 train --pseudo-labels WORK/extractor.jsonl --schema WORK/schema.jsonl --dev WORK/validation.jsonl",
            f"--preset tiny --epochs 6 {common}",
            format_settings(context="document", ske_rules="true", across_sentences="false", min_char_count=8),
            format_settings(batch_size=512, subjects_per_row=2, dropout=0.05, weight_decay=0.05),
            format_settings(swap_rate=0.25, negative_rate=0),
        )
    )
    recognizer = f"kg2019 core train WORK/core.jsonl --dev WORK/core-dev.jsonl --epochs 10 {common} "
    recognizer += format_settings(batch_size=256, dropout=0.15, weight_decay=0.1, swap_rate=0.35, min_char_count=3)
    return [
        Stage("triples", f"{extractor} --set dilations=1,2,5,10,1 --out WORK/triples"),
        Stage("tiny", f"{extractor} --set dilations=1,3,7 --out WORK/tiny"),
        Stage("core_entity", f"{recognizer} --out WORK/core_entity"),
    ]


def run_stage(stage: Stage, data_directory: Path, work_directory: Path) -> None:
    if not (stage.output and (work_directory / stage.output).exists()):
        print(stage.command, file=sys.stderr)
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
    model_stages = list_model_stages()
    commit = subprocess.check_output(["git", "describe", "--always", "--dirty", "--abbrev=40"], text=True).strip()
    for stage in list_data_stages() + model_stages:
        run_stage(stage, arguments.data_directory, arguments.work_directory)
    inputs = hash_inputs(arguments.data_directory)
    for name, command in model_stages:
        provenance: dict[str, object] = {"commit": commit, "command": command, "input_sha256": inputs}
        write_file(BUNDLED_VECTORS, bundle_model(arguments.work_directory / name, PRETRAINED / name, provenance))


if __name__ == "__main__":
    main()
