"""Writes docs/api.md from the docstrings of `kg2019.__all__`: python -m tools.render_api."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kg2019

OUTPUT_PATH = Path(__file__).parent.parent / "docs/api.md"
HEADER = (
    "# API reference\n\nGenerated from the docstrings by `python -m tools.render_api`. Import each name from `kg2019`."
)
MAX_SIGNATURE_WIDTH = 100
# Public only so that the package's other modules can call them.
INTERNAL_METHODS = {"predict_chunks"}


def parse_definition(value: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]


def render_docstring(docstring: str) -> str:
    """Convert the indented sections of a Google-style docstring to Markdown."""

    def render_section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip()
        if title in ("Args", "Attributes", "Raises"):
            body = re.sub(r"^([\w*]+):", r"- `\1`:", re.sub(r"\n +", " ", body), flags=re.MULTILINE)
            return f"**{title}**\n\n{body}\n"
        return f"**{title}** {' '.join(body.split())}\n"

    return re.sub(r"^(\w+):\n((?: +.*\n?)+)", render_section, docstring, flags=re.MULTILINE).strip()


def render_function(name: str, definition: ast.FunctionDef) -> Iterator[str]:
    arguments = definition.args
    arguments.args = [argument for argument in arguments.args if argument.arg not in ("self", "cls")]
    signature = f"{name}({ast.unparse(arguments)})" + (
        f" -> {ast.unparse(definition.returns)}" if definition.returns else ""
    )
    signature = signature.replace("=", " = ")
    # A no-break space keeps a parameter on one line.
    unbreakable = re.sub(r"(?<!,) ", "\xa0", signature)
    lines = textwrap.fill(
        unbreakable, MAX_SIGNATURE_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8, break_long_words=False
    )
    yield lines.replace("\xa0", " ")
    yield render_docstring(ast.get_docstring(definition) or "")


def render_class(name: str, definition: ast.ClassDef) -> Iterator[str]:
    yield render_docstring(ast.get_docstring(definition) or "")
    fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
    yield "\n".join(f"    {ast.unparse(field)}" for field in fields)
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_") and node.name not in INTERNAL_METHODS:
            yield f"### {name}.{node.name}"
            yield from render_function(node.name, node)


def render_api() -> str:
    blocks = [HEADER]
    for name in kg2019.__all__:
        if callable(value := getattr(kg2019, name)):
            render = render_class if inspect.isclass(value) else render_function
            blocks += [f"## {name}", *render(name, parse_definition(value))]
    return "\n\n".join(filter(None, blocks)) + "\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_api(), "utf-8")
