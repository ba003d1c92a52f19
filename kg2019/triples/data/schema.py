"""A schema maps each predicate to its types. Its order is that of the network's outputs."""

from collections import Counter
from collections.abc import Iterable

from kg2019.errors import UserError
from kg2019.triples.data.formats.schema_files import parse_schema_file
from kg2019.triples.types import EntityTypes, Record, Schema
from kg2019.types import PathLike

MAX_PREDICATES = 2000


def read_schema(path: PathLike) -> Schema:
    return _check_predicate_count(parse_schema_file(path))


def infer_schema(records: Iterable[Record], given: Schema | None = None) -> Schema:
    """Return `given`, or the labels' predicates. An untyped predicate takes its most frequent type pair."""
    type_counts = Counter(
        (x.predicate, EntityTypes(x.subject_type, x.object_type)) for record in records for x in record.labels
    )
    schema = dict(given or {})
    for (predicate, types), _ in type_counts.most_common():
        if predicate and (given is None or predicate in given) and not any(schema.get(predicate, ())):
            schema[predicate] = types
    return _check_predicate_count(schema)


def serialize_schema(schema: Schema) -> list[list[str]]:
    return [[predicate, *types] for predicate, types in schema.items()]


def _check_predicate_count(schema: Schema) -> Schema:
    if len(schema) > MAX_PREDICATES:
        raise UserError(f"There are {len(schema)} predicates, over the limit of {MAX_PREDICATES}. Merge or drop some.")
    return schema
