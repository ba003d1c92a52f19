"""Imports follow the layering of CONTRIBUTING.md, and form no cycle."""

import ast
from graphlib import TopologicalSorter

import pytest
from support import ROOT

# A package may import only the layers after its own. Packages within one layer never import each other.
LAYERS = [
    ["__main__"],
    ["cli"],
    ["server"],
    ["__init__"],
    ["triples"],
    ["core_entity"],
    ["training"],
    ["export"],
    ["inference", "engine"],
    ["storage", "parallel"],
    ["io", "config"],
    ["text"],
    ["utils"],
    ["types", "errors", "version"],
]
TRIPLES_LAYERS = [["training"], ["inference", "evaluation", "graph"], ["data"]]  # then its top-level modules
MODULES = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "kg2019").rglob("*.py")}


def list_imports(path):
    """Every module of the package that the file imports, also inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = getattr(node, "module", None)
            for alias in node.names:
                names = [f"{parent}.{alias.name}", parent] if parent else [alias.name]
                candidates = [module for name in names for module in (name, f"{name}.__init__")]
                yield from [module for module in candidates if module in MODULES][:1]


IMPORTS = {module: set(list_imports(path)) for module, path in MODULES.items()}


@pytest.mark.parametrize(("prefix", "layers"), [("kg2019.", LAYERS), ("kg2019.triples.", TRIPLES_LAYERS)])
def test_imports_point_to_lower_layers(prefix, layers):
    depths = {package: depth for depth, layer in enumerate(layers) for package in layer}
    packages = {module: module.removeprefix(prefix).split(".")[0] for module in MODULES if module.startswith(prefix)}
    edges = [(module, imported) for module in packages for imported in IMPORTS[module] if imported in packages]
    violations = [
        (module, imported)
        for module, imported in edges
        if packages[module] != packages[imported] and packages[imported] in depths
        if depths.get(packages[module], len(layers)) >= depths[packages[imported]]
    ]
    assert edges
    assert not violations


def test_every_package_has_a_layer():
    assert {module.split(".")[1] for module in MODULES} <= {package for layer in LAYERS for package in layer}


def test_imports_form_no_cycle():
    assert set(TopologicalSorter(IMPORTS).static_order()) == set(MODULES)
