"""Prints the table of docs/speed.md. Each case is a whole command, in its own process.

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
DEV_ROWS = 21_639
RUN_COUNTS = {"peers": 1, "main": 3, "interfaces": 1}  # by part, in the order of the table
_EXTRACT_LOOP = """
import sys, time, kg2019
from kg2019.io.sources import read_rows
texts, extractor = [row.text for row in read_rows(sys.argv[1])], kg2019.Extractor.load()
start_time = time.perf_counter()
list({})
print("seconds:", time.perf_counter() - start_time, file=sys.stderr)
"""

type Arguments = Sequence[str | Path]  # of the Python interpreter


class Input(NamedTuple):
    description: str
    path: Path
    character_count: int  # 0 if the case has no rate


class Case(NamedTuple):
    name: str
    source: Input
    arguments: Arguments
    baseline_arguments: Arguments = ()  # empty if the case is not compared


def run_module(name: str, *arguments: object) -> str:
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def create_cases(part: str, options: argparse.Namespace, directory: Path, stack: ExitStack) -> Iterator[Case]:
    @cache
    def create_input(filename: str, row_count: int, unit: str = "sentences") -> Input:
        row_count = max(1, round(row_count * options.fraction))
        (path := directory / part / str(row_count) / filename).parent.mkdir(parents=True, exist_ok=True)
        return Input(f"{row_count:,} {unit}", path, int(run_module("speed_inputs", options.data, path, row_count)))

    def build_arguments(source: Input, *arguments: str | Path, command: str = "predict") -> Arguments:
        return ["-m", "kg2019", *command.split(), source.path, "--out", directory / "output/result", *arguments]

    if part == "peers":
        for name, row_count in ("BERT-base", 160), ("uie-nano", 2000):
            sample = create_input("dev.jsonl", row_count)
            yield Case(f"{name}, int8 encoder only", sample, ["-m", "benchmarks.peers", name, sample.path])
    elif part == "main":
        dev = create_input("dev.jsonl", DEV_ROWS)
        yield Case("`predict`", dev, *[build_arguments(dev)] * 2)
        for models in ["tiny"], *options.model:
            own, baseline = (build_arguments(dev, "--model", models[index]) for index in (0, -1))
            yield Case(f"`predict --model {Path(models[0]).name}`", dev, own, baseline)
        arguments = ["-m", "kg2019", "predict", "--text", "《雾港来信》的作者是岑望舒。"]
        yield Case("`predict --text`, from cold", Input("1 sentence", directory, 0), arguments, arguments)
    else:
        dev = create_input("dev.jsonl", 5000)
        for name, call in (
            ("`extract`, in a loop", "map(extractor.extract, texts)"),
            (
                "`extract_many`",
                "extractor.extract_many(texts)",
            ),
        ):
            yield Case(name, dev, ["-c", _EXTRACT_LOOP.format(call), dev.path])
        yield Case("`predict --exact`", dev, build_arguments(dev, "--exact"))
        for name, suffix in ("JSON Lines", "jsonl"), ("Word", "docx"), ("PDF", "pdf"), ("Excel", "xlsx"):
            source = create_input(f"paragraphs.{suffix}", 2000, "paragraphs")
            yield Case(f"`predict`, {name}", source, build_arguments(source))
        yield Case("`core predict`", dev, build_arguments(dev, command="core predict"))
        triples = create_input("predictions.jsonl", 100_000, "triples")
        yield Case("`graph --format neo4j`", triples, build_arguments(triples, "--format", "neo4j", command="graph"))
        address = start_cluster(directory, stack)
        yield Case("`predict --scheduler`, two workers", dev, build_arguments(dev, "--scheduler", address))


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


def run_command(checkout: Path, arguments: Arguments) -> tuple[float, float]:
    """Return the seconds, or those that the command reports, and its peak megabytes."""
    start_time, command = time.perf_counter(), [sys.executable, *arguments]
    with subprocess.Popen(command, cwd=checkout, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        output = b"".join(process.stderr or ()).decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed in {checkout}:\n{output}")
    reported = re.search(r"seconds: (.*)", output)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return float(reported[1]) if reported else time.perf_counter() - start_time, megabytes


def measure_cases(cases: Sequence[Case], run_count: int, baseline: Path | None, output: Path) -> list[list[float]]:
    """Return each case's median seconds and megabytes, then the baseline's. Interleaved runs share any drift."""
    runs: list[list[list[float]]] = [[] for _ in cases]
    for _ in range(run_count):
        for case, case_runs in zip(cases, runs, strict=True):
            case_runs.append([])
            for checkout, arguments in (ROOT, case.arguments), (baseline, case.baseline_arguments):
                if checkout and arguments:
                    output.mkdir()
                    case_runs[-1] += run_command(checkout, arguments)
                    shutil.rmtree(output)
    return [list(map(median, zip(*case_runs, strict=True))) for case_runs in runs]


def print_table(options: argparse.Namespace, directory: Path) -> None:
    print("| case | input | seconds | sentences a second | times BERT-base | peak MB | times the baseline (its MB) |")
    print("|---|---|--:|--:|--:|--:|--:|")
    bert_rate, limits = 0.0, [float(run_module("limit"))]
    for part in filter(options.only.__contains__, RUN_COUNTS):
        with ExitStack() as stack:
            cases = list(create_cases(part, options, directory, stack))
            results = measure_cases(cases, options.runs or RUN_COUNTS[part], options.baseline, directory / "output")
        limits.append(float(run_module("limit")))
        for case, (seconds, megabytes, *baseline) in zip(cases, results, strict=True):
            rate = case.source.character_count / SENTENCE_CHARACTERS / seconds
            bert_rate = rate if case.name.startswith("BERT-base") else bert_rate
            rates = f"{rate:,.0f}" if rate else "", f"{rate / bert_rate:.1f}" if rate and bert_rate else ""
            gain = f"{baseline[0] / seconds:.2f} ({baseline[1]:,.0f})" if baseline else ""
            cells = case.name, case.source.description, f"{seconds:.2f}", *rates, f"{megabytes:,.0f}", gain
            print(f"| {' | '.join(cells)} |", flush=True)
    limit = median(limits)
    print(f"\nThe float32 limit: {limit / 1e9:.0f} GFLOPS, or {limit / FLOP_PER_SENTENCE:,.0f} sentences a second.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time each interface, against BERT and against another checkout.")
    option = parser.add_argument
    option("data", type=os.path.abspath, help="a directory with ske/ and corpus/zhwiki.txt.gz")
    option("--only", nargs="+", choices=RUN_COUNTS, default=["peers", "main"], help="default: peers main")
    option("--baseline", type=Path, metavar="CHECKOUT", help="also run the cases of `main` there")
    option("--model", nargs="+", action="append", default=[], type=os.path.abspath, help="DIR [THE_BASELINE'S_DIR]")
    option("--runs", type=int, help="the median of this many; default: 3 for main, else 1")
    option("--fraction", type=float, default=1, help="use only this fraction of each input's rows")
    with tempfile.TemporaryDirectory() as directory:
        print_table(parser.parse_args(), Path(directory))


if __name__ == "__main__":
    main()
