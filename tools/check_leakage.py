"""Exits with status 1 if any FILE has a row or sentence of a dev, validation or test file in DATA.

python -m tools.check_leakage DATA FILE...

A FILE is JSON lines with "text" or "content", or a .txt file. Case, spaces and punctuation are ignored.
"""

import argparse
from pathlib import Path

from tools.line_files import read_texts
from tools.training_sets.held_out import is_body_held_out, is_held_out, read_held_out_keys


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("paths", type=Path, nargs="+", metavar="FILE")
    arguments = parser.parse_args(argv)
    held_out_keys = read_held_out_keys(arguments.data_directory)
    exit_status = 0
    for path in arguments.paths:
        row_number = leak_count = 0
        for row_number, text in enumerate(read_texts(path), 1):
            if is_held_out(text, held_out_keys) or is_body_held_out(text, held_out_keys):
                print(f"{path}: row {row_number} has held-out text: {text}")
                leak_count += 1
                exit_status = 1
        print(f"{path}: {leak_count} of {row_number} rows have held-out text")
    return exit_status


if __name__ == "__main__":
    raise SystemExit(main())
