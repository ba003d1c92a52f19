"""The reserved predicates by which a network marks topics. Each is a triple from a span to itself."""

OWN_SUBJECT = "<subject>"  # the named entity that a sentence, heading or field is about
MENTION = "<mention>"  # another entity with its noun, such as 小说《雾港来信, that the next sentence may refer to
TOPIC_PREDICATES = OWN_SUBJECT, MENTION
