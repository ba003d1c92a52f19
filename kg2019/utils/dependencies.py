"""Checks for optional dependencies, without importing them."""

from importlib.util import find_spec

from kg2019.errors import UserError


def require_module(module: str, feature: str, extra: str | None = None) -> None:
    """Raise UserError unless `module` is installed. `extra` provides it; None means the full install."""
    if not find_spec(module):
        raise build_missing_module_error(module, feature, extra)


def build_missing_module_error(module: str | None, feature: str, extra: str | None = None) -> UserError:
    requirement = f'".[{extra}]"' if extra else "."
    return UserError(f"{feature} requires {module}. In the kg2019 checkout, run: pip install {requirement}")
