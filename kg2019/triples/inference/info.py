"""Metadata of a saved model, read without loading its graphs."""

from typing import Any

from kg2019.storage.model_directory import ModelDirectory
from kg2019.types import PathLike


def info(path: PathLike | None = None) -> dict[str, Any]:
    """Describe a saved model of either kind. An ensemble's settings are those of its first member.

    Args:
        path: A model directory, "bundled" or "tiny". None is the bundled extractor.

    Returns:
        Its `path`, `kind`, `format_version`, `predicates`, `schema`, `members`, `settings`, `scores`, `training` and
        `versions`. A core-entity model has no predicates.
    """
    directory = ModelDirectory.open("bundled" if path is None else path, None)
    members = [member.config for member in directory.open_members()]
    config: dict[str, Any] = {"schema": []} | members[0] | directory.config
    return {
        "path": str(directory.path),
        "kind": config["kind"],
        "format_version": config["format_version"],
        "predicates": [predicate for predicate, _, _ in config["schema"]],
        "schema": [
            dict(zip(("predicate", "subject_type", "object_type"), entry, strict=True)) for entry in config["schema"]
        ],
        "members": [{name: member.get(name, False) for name in ("distant_supervision", "int8")} for member in members],
        **{name: config[name] for name in ("settings", "scores", "training", "versions")},
    }
