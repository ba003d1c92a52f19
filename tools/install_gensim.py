"""Builds gensim into this environment from its source release. Delete this file once gensim has a wheel for 3.14.

That release ships generated C that Python 3.14 cannot compile, and names one Cython file that it does not ship.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from importlib.util import find_spec
from pathlib import Path

REQUIREMENT = "gensim==4.4.0"


def run_pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True)


def remove_lines(path: Path, substring: str) -> None:
    lines = path.read_text("utf-8").splitlines(keepends=True)
    path.write_text("".join(line for line in lines if substring not in line), "utf-8")


def build_gensim(directory: Path) -> None:
    run_pip("install", "cython", "setuptools")
    run_pip("download", "--no-deps", "--no-binary=gensim", "--no-build-isolation", "--dest", directory, REQUIREMENT)
    with tarfile.open(next(directory.glob("*.tar.gz"))) as archive:
        archive.extractall(directory)
    source = next(directory.glob("gensim-*/"))
    for cython_file in source.rglob("*.pyx"):
        for suffix in (".c", ".cpp"):
            cython_file.with_suffix(suffix).unlink(missing_ok=True)
    remove_lines(source / "setup.py", "fastss")
    remove_lines(source / "gensim/similarities/__init__.py", "levenshtein")
    run_pip("install", "--no-build-isolation", source)


if __name__ == "__main__" and not find_spec("gensim"):
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cl").split()[0]
    if shutil.which(compiler):
        with tempfile.TemporaryDirectory() as temporary_directory:
            build_gensim(Path(temporary_directory))
    else:
        print(f"No C compiler ({compiler}), so gensim was not built: the tests of `kg2019 vectors` will skip.")
