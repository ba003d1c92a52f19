"""The reserved predicates by which a network marks topics. Each is a triple from a span to itself."""

from collections.abc import Mapping
from typing import Any

OWN_SUBJECT = "<subject>"  # the named entity that a sentence, heading or field is about
MENTION = "<mention>"  # another entity with its noun, such as 小说《雾港来信, that the next sentence may refer to
TOPIC_PREDICATES = OWN_SUBJECT, MENTION
MAX_TOPIC_LENGTH = 50


def list_output_predicates(config: Mapping[str, Any]) -> list[str]:
    """Return the predicate of each output column of a saved network. The reserved ones are not in its schema."""
    predicates = [predicate for predicate, _, _ in config.get("schema", ())]
    return [*predicates, *TOPIC_PREDICATES] if config.get("marks_topics") else predicates
