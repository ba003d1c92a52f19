"""The labelled formats that docs/own-data.md lists: their readers, and the writers for annotation tools."""

from kg2019.triples.data.formats.reader import read_records

__all__ = ["read_records"]
