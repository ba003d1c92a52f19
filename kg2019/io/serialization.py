"""Encodes text, JSON lines and zip archives as bytes."""

import json
import math
import os
import shutil
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, BinaryIO

import numpy as np

_encode_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=vars).encode


def encode_json_line(value: Any) -> bytes:
    """Encode `value` as one line of strictly valid JSON."""
    try:
        return encode_utf8(_encode_json(value) + "\n")
    except ValueError:  # NaN or infinity
        return encode_utf8(_encode_json(convert_to_json_types(value)) + "\n")


def convert_to_json_types(value: Any) -> Any:
    """Convert NumPy, pandas and other Python values recursively. Dataclass instances are returned unchanged.

    Missing values become None, infinities become strings, and timestamps become ISO 8601 strings.
    """
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None if math.isnan(value) else json.dumps(float(value))
    if value is None or isinstance(value, str | int) or is_dataclass(value):
        return value
    if isinstance(value, Mapping):
        return {str(key): convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, np.integer | np.bool) or (isinstance(value, np.ndarray) and not value.ndim):
        return convert_to_json_types(value.item())
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(convert_to_json_types, value))
    text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    return None if text in ("NaT", "<NA>") else text


def encode_utf8(text: str) -> bytes:
    """Encode `text`, writing each lone surrogate as a backslash escape that a JSON parser restores."""
    return text.encode("utf-8", "backslashreplace")


def write_zip(stream: BinaryIO, member_name: str, content: BinaryIO) -> None:
    """Write a single-member zip archive. It has a fixed timestamp, so the output is deterministic."""
    import zipfile

    entry = zipfile.ZipInfo(member_name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    entry.file_size = content.seek(0, os.SEEK_END)  # lets zipfile decide whether to use ZIP64
    content.seek(0)
    with zipfile.ZipFile(stream, "w") as archive, archive.open(entry, "w") as member:
        shutil.copyfileobj(content, member)
