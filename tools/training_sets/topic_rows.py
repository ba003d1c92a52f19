"""Topic rows, `TOPIC|text`, made from labelled sentences by moving an entity out of its sentence.

A row's "topics" are its complete labels for the reserved predicates. A row without that field has no marks.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

from kg2019.text.topic_marks import MENTION, OWN_SUBJECT
from tools.line_files import Row
from tools.training_sets.topic_prefixes import KINDS, WORK_NOUNS, Entity, PrefixSampler

_ANAPHORS = {
    "film": "该片 该片 该剧 本片 本剧 影片 电影 此片 这部电影 这部电视剧 该影片 该作品 全剧 它",
    "book": "该书 该书 本书 此书 这本书 全书 小说 这部小说 该小说 该作品 它",
    "song": "该曲 该歌曲 歌曲 这首歌 这首歌曲 此曲 本曲 它",
    "album": "该专辑 专辑 这张专辑 本专辑",
    "show": "该节目 节目 本节目 这档节目",
    "species": "该物种 该种 本种 它",
    "organization": "它 其",
    "place": "它 该地 当地 这里",
}
_SUFFIX_ANAPHORS = {
    "公司|集团|科技|企业": "公司 公司 公司 该公司 本公司 这家公司 集团 企业",
    "大学|学院|学校|中学|小学": "学校 学校 该校 我校 本校 学院",
    "[省市县区镇乡村]": "该{0} 该{0} 全{0} 本{0}",
    "[院厂会馆所队行山园寺国]": "该{0} 本{0}",
}
_RELATIVES = {
    "他": "父亲 父亲 丈夫 儿子 长子 哥哥 弟弟 祖父 老师 好友",
    "她": "母亲 母亲 妻子 妻子 女儿 姐姐 妹妹 学生",
}
_SHORT_RELATIVES = {"父亲": "父", "母亲": "母", "妻子": "妻", "丈夫": "夫", "儿子": "子", "女儿": "女", "哥哥": "兄"}
_PARTS = {
    "organization": "子公司 母公司 分公司 合作方 控股股东",
    "place": "邻县 城区 最高峰",
    "film": "续集 前作 翻拍版",
}
_GAP = "\0"  # the position of the omitted subject
_CLAUSE_END = re.compile("(?<=[，。；,;])")
_DATE = r"(?:(?:\d{4}年|同年|次年)(?:\d+月)?(?:\d+日)?[，,]?)?"
_NOUNS = "|".join(noun for nouns in WORK_NOUNS.values() for noun in nouns)
_LEAD = re.compile(rf"({_DATE})(?:{_NOUNS})?《?")
_ROLE_LEAD = re.compile(
    rf"{_DATE}(?:{_NOUNS}|[^，。他她的与和]{{0,6}}(?:[家员手长授]|导演|创始人|简介|介绍)[ ：]?)?《?"
)
_TITLE_MENTION = re.compile(rf"(?:{_NOUNS})《[^《》|]{{1,20}}(?=》)")
_OPENING_ANAPHOR = re.compile(rf"{_DATE}(?:[他她](?!们)|[该本此][片剧书曲校])")


class Fragment(NamedTuple):
    text: str
    needs_anaphor: bool
    has_other_subject: bool


def find_entities(row: Row) -> dict[str, str]:
    """Map the names that can be a topic to their kinds. A film's 作者 does not make it a book."""
    entities: dict[str, str] = {}
    for spo in sorted(row["spo_list"], key=lambda spo: spo["predicate"] == "作者"):
        for role in "subject", "object":
            kind = KINDS.get(spo[f"{role}_type"])
            if kind and len(spo[role]) > 1 and (role == "subject" or kind != "place"):
                entities.setdefault(spo[role], kind)
    return entities


def find_own_subject(row: Row) -> str | None:
    """Return the labelled entity that the sentence is plainly about, "" if it plainly has none, or else None."""
    text, subjects = row["text"], {spo["subject"] for spo in row["spo_list"]}
    if _OPENING_ANAPHOR.match(text) and not re.match("[他她]的", text):
        return ""
    for name, kind in sorted(find_entities(row).items(), key=lambda item: (text.find(item[0]), -len(item[0]))):
        before, _, after = text.partition(name)
        after = after.removeprefix("》")
        if _ROLE_LEAD.fullmatch(before) and not re.match(r"[的、和《]|[^，。是]{0,8}的[^，。]{0,8}《", after):
            return name
        is_described = subjects == {name} and not re.search("[他她。]", before)
        if is_described and kind in WORK_NOUNS and re.search(r"^由.*的[^，]{0,8}《$", before):
            return name
        if is_described and kind == "person" and len(before) < 16 and re.match("[（(]|，[男女字汉]|，?出?生于", after):
            return name
    return None


def make_topic_labels(body: str, own_subject: str, triples: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    """Return [predicate, text] for the own subject, and for the last title or wife that is named with its noun."""
    mentions = [x for x in _TITLE_MENTION.findall(body) if x.partition("《")[2] != own_subject]
    for spo in triples:
        if spo["predicate"] == "妻子" and spo["object"] != own_subject:
            mentions += [x for x in (f"妻子{spo['object']}", f"妻子是{spo['object']}") if x in body]
    return [[OWN_SUBJECT, own_subject]] * bool(own_subject) + [[MENTION, x] for x in mentions[-1:]]


def label_topics(row: Row) -> Row:
    subject = find_own_subject(row)
    return row if subject is None else row | {"topics": make_topic_labels(row["text"], subject, row["spo_list"])}


def cut_fragment(text: str, name: str, other_names: Sequence[str], random: Random) -> Fragment | None:
    """Return some consecutive clauses of `text` without `name`, which must open a clause."""
    before, _, after = text.partition(name)
    after = re.sub(r"^》?(?:\s*[（(][^（）()]*[）)])?\s*", "", after)
    *earlier, lead = _CLAUSE_END.split(before)
    if not (match := _LEAD.fullmatch(lead)) or after.startswith(("、", "《", "》")):
        return None
    rest, *later = filter(None, _CLAUSE_END.split(after) or ["，"]) if after else ["，"]
    if len(rest) > 2 and (not later or random.random() < 0.55):
        earlier = earlier if random.random() < 0.7 else earlier[len(earlier) - 1 :]
        first, needs_anaphor = "".join(earlier) + match[1] + _GAP + rest, rest[0] in "的和与也还都"
        has_other_subject = not re.fullmatch(_DATE, "".join(earlier))
    elif later:
        first, *later = later[random.randrange(len(later)) :]
        first, needs_anaphor = first.lstrip(), False
        has_other_subject = first.lstrip("《").startswith(tuple(other_names))
        if not (has_other_subject or re.match("[他她其该本它男女]|公司|影片|学校", first)):
            date = re.match(_DATE, first)
            first = _GAP + first if not date or len(first) - date.end() < 3 else f"{date[0]}{_GAP}{first[date.end() :]}"
    else:
        return None
    body = (first + "".join(later[: random.choice((0, 1, 2, 99, 99))])).rstrip("，,；;。 ")
    return Fragment(body, needs_anaphor, has_other_subject) if len(body) > 3 and name not in body else None


class TopicRowGenerator:
    def __init__(self, rows: Sequence[Row], prefixes: PrefixSampler) -> None:
        self.rows, self.prefixes, self.random = [x for x in rows if "|" not in x["text"]], prefixes, prefixes.random

    def generate_rows(self) -> Iterator[Row]:
        """Yield rows without end."""
        while True:
            row = self.random.choice(self.rows)
            if self.random.random() < 0.17:
                if result := self.add_unrelated_topic(row):
                    yield result
            elif entities := find_entities(row):
                # The first entity is the likeliest to open a clause.
                names = sorted(entities, key=row["text"].find)
                name = names[0] if self.random.random() < 0.7 else self.random.choice(names)
                if fragment := cut_fragment(row["text"], name, [x for x in names if x != name], self.random):
                    make_row = self.attribute_to_relative if self.random.random() < 0.2 else self.move_to_topic
                    if result := make_row(row, Entity(name, entities[name]), fragment):
                        yield result

    def add_unrelated_topic(self, row: Row) -> Row | None:
        """The sentence keeps its own subject, even where that is part of the topic's name. A surname is the topic."""
        if not (subject := find_own_subject(row)):
            return None
        prefix, random = self.prefixes.sample_unrelated_prefix(), self.random
        kind, surname = find_entities(row)[subject], subject.rpartition("·")[2]
        if kind == "person" and surname != subject and len(surname) > 1:
            return _build_row(row, f"{subject}|", row["text"].replace(subject, surname), row["spo_list"], "")
        if random.random() < 0.35:
            suffixes = (
                "明 华 平 东 生" if kind == "person" else "2 前传 续集" if kind in WORK_NOUNS else "分部 附属中学"
            )
            longer_name = subject + random.choice(("", random.choice(suffixes.split())))
            prefix = self.prefixes.format_topic(Entity(longer_name, kind)) + "|"
        return _build_row(row, prefix, row["text"], row["spo_list"], subject)

    def move_to_topic(self, row: Row, entity: Entity, fragment: Fragment) -> Row | None:
        has_anaphor = _GAP in fragment.text and (fragment.needs_anaphor or self.random.random() < 0.5)
        anaphor = self.choose_anaphor(row, entity) if has_anaphor else ""
        body = fragment.text.replace(_GAP, anaphor).replace("其的", "其")
        pronoun = re.search("[他她]", body) if entity.kind == "person" else None
        prefix, is_named = self.prefixes.sample_prefix(entity, pronoun[0] if pronoun else anaphor)
        triples = _select_triples(row, body, entity.name if is_named else "")
        if not _select_triples(row, body, entity.name) and self.random.random() < 0.6:
            return None
        return _build_row(row, prefix, body, triples, None if fragment.has_other_subject else "")

    def attribute_to_relative(self, row: Row, entity: Entity, fragment: Fragment) -> Row | None:
        """The fragment's facts become those of a relative or a part of another entity, with or without its name."""
        random, triples = self.random, _select_triples(row, fragment.text, entity.name)
        if _GAP not in fragment.text or fragment.has_other_subject or not triples:
            return None
        if any(spo["predicate"] in ("父亲", "母亲", "妻子", "丈夫") for spo in triples):
            return None
        kinship: list[tuple[str, str, str]] = []
        if entity.kind == "person":
            gender = self.choose_anaphor(row, entity)
            noun = random.choice(_RELATIVES[gender].split())
            pronoun = {"妻子": "他", "丈夫": "她"}.get(noun) or random.choice("他他她")
            owner = random.choice(self.prefixes.names[pronoun])
            if noun in ("父亲", "母亲", "妻子", "丈夫"):
                kinship.append((owner, noun, entity.name))
            if inverse := {"妻子": "丈夫", "丈夫": "妻子"}.get(noun):
                kinship.append((entity.name, inverse, owner))
            if noun in ("儿子", "长子", "女儿"):
                kinship.append((entity.name, "父亲" if pronoun == "他" else "母亲", owner))
            forms = [f"{pronoun}的{noun}", noun, f"其{noun}", f"其{_SHORT_RELATIVES.get(noun, noun)}"]
        elif entity.kind in _PARTS:
            noun, owner = random.choice(_PARTS[entity.kind].split()), self.prefixes.sample_topic([entity.kind])
            forms = [f"其{noun}", f"它的{noun}", noun]
        else:
            return None
        has_prefix, is_named = random.random() < 0.7, random.random() < 0.5
        phrase = random.choice(forms) if has_prefix else f"{owner}的{noun}"
        name = f"《{entity.name}》" if entity.kind in WORK_NOUNS else entity.name
        body = fragment.text.replace(_GAP, phrase + name * is_named)
        if is_named:
            triples += [dict(zip(("subject", "predicate", "object"), triple, strict=True)) for triple in kinship]
        else:
            triples = _select_triples(row, fragment.text, "")
        subject = entity.name if is_named else "" if has_prefix else owner.strip("《》")
        return _build_row(row, f"{owner}|" * has_prefix, body, triples, subject)

    def choose_anaphor(self, row: Row, entity: Entity) -> str:
        if entity.kind == "person":
            if match := re.search("[他她]|[，,][男女][，,]|[男女](?:演员|歌手)", row["text"]):
                return "她" if re.search("[她女]", match[0]) else "他"
            return self.prefixes.guess_pronoun(entity.name) or self.random.choice("他他她")
        for suffix, anaphors in _SUFFIX_ANAPHORS.items() if entity.kind in ("organization", "place") else ():
            if re.search(f"(?:{suffix})$", entity.name):
                return self.random.choice(anaphors.split()).format(entity.name[-1])
        return self.random.choice(_ANAPHORS[entity.kind].split())


def _select_triples(row: Row, body: str, topic: str) -> list[Row]:
    return [x for x in row["spo_list"] if all(x[role] == topic or x[role] in body for role in ("subject", "object"))]


def _build_row(row: Row, prefix: str, body: str, triples: list[Row], own_subject: str | None) -> Row:
    result = {name: value for name, value in row.items() if name != "topics"}
    result |= {"text": prefix + body, "spo_list": triples}
    return result if own_subject is None else result | {"topics": make_topic_labels(body, own_subject, triples)}
