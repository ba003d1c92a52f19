"""Content hashes that identify models, data and settings, and the check that guards resuming."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kg2019.errors import UserError


def compute_fingerprint(value: Any) -> str:
    """Return the SHA-256 hex digest of bytes, or of a JSON-serializable value."""
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()).hexdigest()


def verify_fingerprints(saved: Mapping[str, str], current: Mapping[str, str], partial_path: Path) -> None:
    """Raise UserError if a name in both mappings has different fingerprints.

    Only the first mismatch in `current` is reported, since it may cause the others: a seed changes the data order.
    """
    for name, fingerprint in current.items():
        if saved.get(name, fingerprint) != fingerprint:
            raise UserError(
                f"{partial_path} holds an unfinished run that differs in its {name}. "
                f"Repeat that run's command to resume it, change --out, or delete {partial_path.name}."
            )
