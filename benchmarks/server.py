"""Prints the table of docs/server.md: python -m benchmarks.server DATA. It requires Linux.

The load generator runs in this process, on the same cores as the server.
"""

import argparse
import asyncio
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

from kg2019.io.sources import read_rows

COMMAND = sys.executable, "-m", "kg2019"
CLIENT_COUNT = 16


def encode_request(text: str) -> bytes:
    body = json.dumps({"texts": [text]}, ensure_ascii=False).encode()
    headers = (
        b"POST /extract HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    return headers % len(body) + body


async def run_client(port: int, requests: Iterator[bytes]) -> list[float]:
    """Send `requests` one at a time on one connection. Return their latencies in seconds."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    latencies = []
    for request in requests:
        start = time.perf_counter()
        writer.write(request)
        headers = await reader.readuntil(b"\r\n\r\n")
        if not (match := re.match(rb"HTTP/1.1 200 .*content-length: (\d+)", headers, re.DOTALL)):
            raise RuntimeError(f"Unexpected response: {headers!r}")
        await reader.readexactly(int(match[1]))
        latencies.append(time.perf_counter() - start)
    writer.close()
    return latencies


async def measure_server_rate(port: int, requests: list[bytes]) -> float:
    shared_requests, start = iter(requests), time.perf_counter()
    await asyncio.gather(*(run_client(port, shared_requests) for _ in range(CLIENT_COUNT)))
    return len(requests) / (time.perf_counter() - start)


def measure_predict_rate(texts: list[str], model: str) -> float:
    """Return the sentences per second of `kg2019 predict`. Its start-up time is subtracted, as the server's is."""
    durations = []
    with tempfile.TemporaryDirectory() as directory:
        for index, rows in enumerate([texts[:1], texts]):
            path = Path(directory, f"{index}.jsonl")
            path.write_text("".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in rows), "utf-8")
            start = time.perf_counter()
            subprocess.run([*COMMAND, "predict", path, "-o", path.with_suffix(".out"), "--model", model], check=True)
            durations.append(time.perf_counter() - start)
    return (len(texts) - 1) / (durations[1] - durations[0])


def read_resident_megabytes(process_id: int) -> float:
    return int(Path(f"/proc/{process_id}/status").read_text().partition("VmRSS:")[2].split()[0]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains ske/unlabelled.json")
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--requests", type=int, default=100_000, help="total, sent in 5 rounds; default: %(default)s")
    options = parser.parse_args()
    corpus = [row.text for row in read_rows(options.data / "ske/unlabelled.json")]
    texts = list(islice(cycle(corpus), options.requests // 5))
    requests = list(map(encode_request, texts))

    command = [*COMMAND, "serve", "--port", "0", "--model", options.model]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            port = int(server.stderr.readline().rpartition(":")[2])
            latencies = [1000 * seconds for seconds in asyncio.run(run_client(port, iter(requests[:2000])))]
            predict_rates, server_rates, memory = [measure_predict_rate(texts, options.model)], [], []
            for _ in range(5):
                server_rates.append(asyncio.run(measure_server_rate(port, requests)))
                memory.append(read_resident_megabytes(server.pid))
            predict_rates.append(measure_predict_rate(texts, options.model))
        finally:
            server.terminate()

    predict_rate, server_rate = median(predict_rates), median(server_rates)
    ratio = server_rate / predict_rate
    print("| measurement | result |\n|---|---|")
    print(f"| `kg2019 predict`, without start-up | {predict_rate:,.0f} sentences/s |")
    print(f"| {CLIENT_COUNT} clients, one sentence each | {server_rate:,.0f} sentences/s, {ratio:.2f} of `predict` |")
    print(f"| one client's latency | median {median(latencies):.1f} ms, p99 {quantiles(latencies, n=100)[-1]:.1f} ms |")
    print(f"| resident memory after every {len(requests):,} requests | {', '.join(f'{x:.0f}' for x in memory)} MB |")


if __name__ == "__main__":
    main()
