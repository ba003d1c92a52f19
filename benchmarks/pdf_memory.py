"""Peak memory of reading a PDF whose pages are repeated: `python -m benchmarks.pdf_memory FILE.pdf` (Linux)."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pypdfium2

_READER = """
import sys
from kg2019.io.sources import read_rows
row_count = sum(1 for _ in read_rows(sys.argv[1]))
(peak_kib,) = (int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{row_count:,} rows, peak {peak_kib * 1024 / 1e6:.0f} MB")
"""


def write_repeated_pdf(source_path: str, output_path: Path, page_count: int) -> None:
    with pypdfium2.PdfDocument.new() as document, pypdfium2.PdfDocument(source_path) as source:
        while (missing_count := page_count - len(document)) > 0:
            document.import_pages(source, list(range(min(len(source), missing_count))))
        document.save(output_path)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        for page_count in 50, 500:
            write_repeated_pdf(sys.argv[1], path := Path(directory, "repeated.pdf"), page_count)
            print(f"{page_count} pages, {path.stat().st_size / 1e6:.0f} MB:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", _READER, path], check=True)


if __name__ == "__main__":
    main()
