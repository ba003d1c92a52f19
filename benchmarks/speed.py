"""Prints the table of docs/speed.md. Each case runs in its own process, between two measurements of the limit.

This process imports nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
SENTENCE_CHARACTERS = 55  # rates count sentences of this length, so that all inputs are comparable
FLOP_PER_SENTENCE = 185e6  # twelve blocks and both heads, at 1.3 subjects per sentence
TRAINING_FACTOR = 3
DEV_ROWS = 21_639
PARTS = "main", "inputs", "scale", "train"
_EXTRACT_LOOP = """
import sys, time, kg2019
from kg2019.io.sources import read_rows
texts, extractor = [row.text for row in read_rows(sys.argv[1])], kg2019.Extractor.load()
start_time = time.perf_counter()
for text in texts:
    extractor.extract(text)
print("seconds:", time.perf_counter() - start_time, file=sys.stderr)
"""


class Input(NamedTuple):
    description: str
    path: Path
    character_count: int  # 0 if the case has no rate


class Case(NamedTuple):
    name: str
    source: Input
    arguments: Sequence[str | Path]  # of the Python interpreter
    backend: str | None = None  # of Keras, for a training case


class Result(NamedTuple):
    seconds: float
    megabytes: float
    flops: float


def run_module(name: str, *arguments: object) -> str:
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def create_cases(part: str, options: argparse.Namespace, directory: Path, stack: ExitStack) -> Iterator[Case]:
    @cache
    def create_input(filename: str, row_count: int, unit: str = "sentences") -> Input:
        row_count = max(1, round(row_count * options.fraction))
        (path := directory / part / str(row_count) / filename).parent.mkdir(parents=True, exist_ok=True)
        return Input(f"{row_count:,} {unit}", path, int(run_module("speed_inputs", options.data, path, row_count)))

    def create_case(name: str, source: Input, *arguments: str | Path, command: str = "predict") -> Case:
        return Case(name, source, ["-m", "kg2019", *command.split(), source.path, "-o", directory / "out", *arguments])

    if part == "main":
        for name, row_count in ("BERT-base", 160), ("uie-nano", 2000):
            sample = create_input("dev.jsonl", row_count)
            yield Case(f"{name}, int8 encoder only", sample, ["-m", "benchmarks.peers", name, sample.path])
        dev = create_input("dev.jsonl", DEV_ROWS)
        if options.fraction == 1:
            dev = dev._replace(path=options.data / "ske/dev_data.json.gz")
        yield create_case("`predict`", dev)
        yield create_case("`predict --exact`", dev, "--exact")
        yield create_case("`predict --model tiny`", dev, "--model", "tiny")
        if options.twelve_blocks:
            yield create_case("`predict`, 12 blocks", dev, "--model", options.twelve_blocks)
        arguments = ["-m", "kg2019", "predict", "--text", "《雾港来信》的作者是岑望舒。"]
        yield Case("`predict --text`, from cold", Input("1 sentence", directory, 0), arguments)
    elif part == "inputs":
        sample = create_input("dev.jsonl", 2000)
        yield Case("`extract`, in a loop", sample, ["-c", _EXTRACT_LOOP, sample.path])
        for name, suffix in ("JSON Lines", "jsonl"), ("Word", "docx"), ("PDF", "pdf"):
            yield create_case(f"`predict`, {name}", create_input(f"paragraphs.{suffix}", 5000, "paragraphs"))
        yield create_case("`predict`, Excel", create_input("dev.xlsx", DEV_ROWS))
        yield create_case("`core predict`", create_input("dev.jsonl", DEV_ROWS), command="core predict")
    elif part == "scale":
        model = create_input("ensemble", 200_000).path
        yield create_case("`predict`, 16 models", create_input("dev.jsonl", 5000), "--model", model)
        yield create_case("`predict`", create_input("dev.jsonl", 1_000_000))
        triples = create_input("predictions.jsonl", 1_000_000, "triples")
        arguments = ["-m", "kg2019", "graph", str(triples.path), "--format", "neo4j", "--out", str(directory / "runs")]
        yield Case("`graph --format neo4j`", triples, arguments)
        source, address = create_input("dev.jsonl", 100_000), start_cluster(directory, stack)
        yield create_case("`predict --scheduler`, two workers", source, "--scheduler", address)
    else:
        source, dev = create_input("train.jsonl", 10_000), create_input("dev.jsonl", 200)
        for name in "TensorFlow", "JAX":
            files: list[str | Path] = [source.path, "--dev", dev.path, "--out", directory / "runs/model"]
            yield Case(f"`train`, 12 blocks, {name}", source, ["-m", "kg2019", "train", *files], name.lower())


def start_cluster(directory: Path, stack: ExitStack) -> str:
    """Start a local Dask scheduler and two single-threaded workers, and return the scheduler's address."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    worker = ["worker", address, "--nthreads", "1", "--host", "127.0.0.1"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    for arguments in ["scheduler", "--host", address], worker, worker:
        command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.terminate)
    time.sleep(8)
    return address


def run_case(case: Case) -> tuple[float, float]:
    """Return seconds and peak megabytes. For training, the seconds are those of the second epoch."""
    start_time, seconds, output = time.perf_counter(), None, ""
    environment = os.environ | ({"KERAS_BACKEND": case.backend} if case.backend else {})
    command = [sys.executable, *case.arguments]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for line in process.stderr or ():
            output += line
            if reported := re.match(r"seconds: (.*)", line):
                seconds = float(reported[1])
            elif line.startswith("epoch 1/"):
                start_time = time.perf_counter()
            elif line.startswith("epoch 2/"):
                seconds = time.perf_counter() - start_time
                process.kill()
                break
        _, status, usage = os.wait4(process.pid, 0)
    if status and not seconds:
        sys.exit(f"{case.name} failed:\n{output}")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return seconds or time.perf_counter() - start_time, megabytes


def measure_cases(cases: Sequence[Case], run_count: int, directory: Path) -> list[list[Result]]:
    """Interleave the runs, so that a drift of the machine's speed affects all cases alike."""
    results: list[list[Result]] = [[] for _ in cases]
    limits = [float(run_module("limit"))]
    for _ in range(run_count):
        for case, case_results in zip(cases, results, strict=True):
            seconds, megabytes = run_case(case)
            shutil.rmtree(directory / "runs", ignore_errors=True)
            if case.source.character_count:
                limits.append(float(run_module("limit")))
            case_results.append(Result(seconds, megabytes, median(limits[-2:])))
    return results


def print_table(options: argparse.Namespace, directory: Path) -> None:
    print("| case | input | seconds | sentences a second | of the limit | times BERT-base | peak MB |")
    print("|---|---|--:|--:|--:|--:|--:|")
    bert_rate, limits = None, []
    for part in options.only:
        with ExitStack() as stack:
            cases = list(create_cases(part, options, directory, stack))
            results = measure_cases(cases, options.runs or (1 if part in ("scale", "train") else 3), directory)
        for case, runs in zip(cases, results, strict=True):
            seconds, megabytes, flops = map(median, zip(*runs, strict=True))
            limits.append(flops)
            rate_cells = ["", "", ""]
            if sentence_count := case.source.character_count / SENTENCE_CHARACTERS:
                rate = sentence_count / seconds
                flop = sentence_count * FLOP_PER_SENTENCE * (TRAINING_FACTOR if case.backend else 1)
                bert_rate = rate if case.name.startswith("BERT-base") else bert_rate
                ratio = f"{rate / bert_rate:.1f}" if bert_rate and not case.backend else ""
                rate_cells = [f"{rate:,.0f}", f"{median(flop / x.seconds / x.flops for x in runs):.2f}", ratio]
            cells = case.name, case.source.description, f"{seconds:.2f}", *rate_cells, f"{megabytes:,.0f}"
            print(f"| {' | '.join(cells)} |", flush=True)
    limit = median(limits)
    print(f"\nThe limit: {limit / 1e9:.0f} GFLOPS, or {limit / FLOP_PER_SENTENCE:,.0f} sentences a second.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each interface against the float32 limit and against BERT.")
    parser.add_argument("data", type=os.path.abspath, help="a directory with ske/ and corpus/zhwiki.txt.gz")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--twelve-blocks", type=os.path.abspath, metavar="DIR", help="a model of the default preset")
    parser.add_argument("--runs", type=int, help="the median of this many; default: 3, or 1 for scale and train")
    parser.add_argument("--fraction", type=float, default=1, help="use only this fraction of each input's rows")
    options = parser.parse_args()
    options.data = Path(options.data)
    with tempfile.TemporaryDirectory() as directory:
        print_table(options, Path(directory))


if __name__ == "__main__":
    main()
