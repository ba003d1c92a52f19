"""Chooses the topics that precede a training row: its real subject, distractors, or both."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from tools.contrastive.grammar import expand_rule
from tools.line_files import Row

KINDS = {
    **dict.fromkeys(("人物", "历史人物"), "person"),
    **dict.fromkeys(("图书作品", "书籍", "网络小说"), "book"),
    **dict.fromkeys(("企业", "机构", "学校", "出版社"), "organization"),
    **dict.fromkeys(("行政区", "景点", "国家", "地点"), "place"),
    "影视作品": "film",
    "电视综艺": "show",
    "歌曲": "song",
    "音乐专辑": "album",
    "生物": "species",
}
WORK_NOUNS = {
    "film": ("电影", "电视剧", "影片"),
    "book": ("小说", "长篇小说", "漫画"),
    "song": ("歌曲", "单曲", "主题曲"),
    "album": ("专辑",),
    "show": ("节目",),
}
# Kinds that share no predicate and no anaphor, so that a name of one cannot be taken for the other.
_GROUPS = ("person",), tuple(WORK_NOUNS), ("organization", "place")
_MIN_GENDER_LOG_ODDS = 2.0


class Entity(NamedTuple):
    name: str
    kind: str


class PrefixSampler:
    def __init__(self, rows: Iterable[Row], random: Random) -> None:
        self.random = random
        names: dict[str, set[str]] = defaultdict(set)
        for spo in (spo for row in rows for spo in row["spo_list"]):
            if 1 < len(spo["subject"]) <= 20:
                names[KINDS.get(spo["subject_type"], "")].add(spo["subject"])
            if gender := {"父亲": "他", "丈夫": "他", "母亲": "她", "妻子": "她"}.get(spo["predicate"]):
                names[gender].add(spo["object"])
        self.names = {kind: sorted(kind_names) for kind, kind_names in names.items()}
        self._characters = {x: Counter(character for name in names[x] for character in name[1:]) for x in "他她"}
        self._totals = {pronoun: counts.total() + 1 for pronoun, counts in self._characters.items()}

    def guess_pronoun(self, name: str) -> str:
        """Return 他 or 她 by naive Bayes over the given name's characters, or "" if neither is likely."""
        male, female = (
            sum(math.log((counts[character] + 0.5) / self._totals[pronoun]) for character in name[1:])
            for pronoun, counts in self._characters.items()
        )
        return "" if abs(male - female) < _MIN_GENDER_LOG_ODDS else "她他"[male > female]

    def format_topic(self, entity: Entity) -> str:
        """A heading often has a title without its brackets."""
        return f"《{entity.name}》" if entity.kind in WORK_NOUNS and self.random.random() < 0.7 else entity.name

    def sample_topic(self, kinds: Iterable[str] = ("person", "person", "film", "book", "organization", "place")) -> str:
        kind = self.random.choice(list(kinds))
        name = self.random.choice(self.names.get(kind) or self.names["person"])
        return f"《{name}》" if kind in WORK_NOUNS else name

    def sample_incompatible_topic(self, entity: Entity, anaphor: str) -> str:
        """Return a topic that `anaphor`, which may be empty, and the facts of `entity` cannot be about."""
        if anaphor in ("他", "她") and self.random.random() < 0.4:
            name = self.random.choice(self.names["她" if anaphor == "他" else "他"])
            if self.guess_pronoun(name) not in ("", anaphor):
                return name
        if entity.kind == "place" and anaphor[-1:] == entity.name[-1] and self.random.random() < 0.6:
            name = self.sample_topic(["place"])
            if name[-1] in "省市县区镇乡村" and name[-1] != entity.name[-1]:
                return name
        if self.random.random() < 0.12:
            return expand_rule("heading", self.random)
        return self.sample_topic(self.random.choice([group for group in _GROUPS if entity.kind not in group]))

    def sample_unrelated_prefix(self) -> str:
        return "".join(f"{self.sample_topic()}|" for _ in range(self.random.choice((1, 1, 1, 2))))

    def sample_prefix(self, entity: Entity, anaphor: str = "") -> tuple[str, bool]:
        """Return the prefix of a text about `entity`, and whether it names `entity`.

        Of two topics, the text is about the second if it can be. A second topic with a noun, as in 小说《…》 or 妻子…,
        is only a mention: it takes nothing but an anaphor of its own type.
        """
        random, topic = self.random, self.format_topic(entity)
        (case,) = random.choices(range(7), (52, 13, 12, 7, 5, 8, 3))
        if case == 1:
            return f"{self.sample_topic((entity.kind, entity.kind, 'person', 'organization'))}|{topic}|", True
        if case == 2:
            return f"{topic}|{self.sample_incompatible_topic(entity, anaphor)}|", True
        if case == 3:
            kind = random.choice([kind for kind in WORK_NOUNS if kind != entity.kind or not anaphor])
            if entity.kind == "person" and anaphor != "她" and random.random() < 0.4:
                return f"{topic}|妻子{random.choice(('', '是'))}{random.choice(self.names['她'])}|", True
            return f"{topic}|{random.choice(WORK_NOUNS[kind])}{self.sample_topic([kind])}|", True
        if case == 4 and anaphor and entity.kind in WORK_NOUNS:
            first = self.sample_topic(("person", "film", "song"))
            return f"{first}|{random.choice(WORK_NOUNS[entity.kind])}《{entity.name}》|", True
        if case == 4 and anaphor == "她":
            return f"{random.choice(self.names['他'])}|妻子{random.choice(('', '是'))}{entity.name}|", True
        if case == 5:
            return f"{self.sample_incompatible_topic(entity, anaphor)}|", False
        return ("", False) if case == 6 else (f"{topic}|", True)
