"""Runs the notebooks, and saves them with their outputs: python -m tools.run_notebooks [NUMBER...]."""

import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.parent.glob("notebooks/*.ipynb"))


def execute_notebook(path: Path) -> Any:
    notebook = nbformat.read(path, as_version=4)
    return NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": path.parent}}).execute()


if __name__ == "__main__":
    for path in NOTEBOOKS:
        if not sys.argv[1:] or path.name.partition("-")[0] in sys.argv[1:]:
            nbformat.write(execute_notebook(path), path)
