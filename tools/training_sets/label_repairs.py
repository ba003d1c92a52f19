"""Rewrites labels of SKE's first release to the conventions of the revised release, which the dev set follows."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Triple(NamedTuple):
    subject: str
    predicate: str
    object: str


BIOGRAPHY_PREDICATES = {"出生日期", "出生地", "民族", "国籍", "毕业院校", "祖籍", "字", "号", "身高", "朝代"}
_MAX_REVISED_TRUNCATION_RATE = 0.1  # of the birth dates: 22% are truncated in the first release, 1% in the dev set
_INVERSE_PREDICATES = {"妻子": "丈夫", "丈夫": "妻子"}
_DATE = r"\d{3,4}年(?:\d{1,2}月(?:\d{1,2}日)?)?"
_WHOLE_DATE = re.compile(_DATE)
_BIRTH_DATE = re.compile(rf"(?<!\d)({_DATE})\s*出?生(?![产活效物病态])|生于({_DATE})")
_BIRTHPLACE = re.compile(r"(?<=[，,、\s])([一-鿿]{2,12})人(?=[，,。；;\s]|$)")
# Distinguishes 浙江诸暨人 from 主持人: a place name starts with a province or ends with an administrative division.
_PLACE_NAME = re.compile(
    "^(?:北京|天津|上海|重庆|河北|河南|山东|山西|陕西|甘肃|青海|辽宁|吉林|黑龙江|江苏|浙江|安徽|福建|江西|湖北|湖南|"
    "广东|广西|海南|四川|贵州|云南|内蒙古|宁夏|新疆|西藏)|[省市县区镇乡村州]$"
)


def complete_birth_date(text: str, triple: Triple) -> Triple:
    """Extend a truncated 出生日期, such as 1907 for 1907年, to the whole date in `text`."""
    if triple.predicate == "出生日期" and triple.object[:3].isdecimal():
        whole_date = next((date for date in _WHOLE_DATE.findall(text) if date.startswith(triple.object)), None)
        return triple._replace(object=whole_date or triple.object)
    return triple


def is_first_release(labelled_texts: Iterable[tuple[str, list[Triple]]]) -> bool:
    """Detect the first release by its rate of truncated birth dates."""
    dates = [(text, triple) for text, triples in labelled_texts for triple in triples if triple.predicate == "出生日期"]
    truncated_count = sum(complete_birth_date(text, triple) != triple for text, triple in dates)
    return truncated_count > _MAX_REVISED_TRUNCATION_RATE * len(dates)


def find_unlabelled_birth_triples(text: str, triples: list[Triple]) -> list[Triple]:
    """Return the missing 出生日期 (1963年6月生) and 出生地 (浙江诸暨人) of a row that describes one person."""
    people = {triple.subject for triple in triples if triple.predicate in BIOGRAPHY_PREDICATES}
    if len(people) != 1:
        return []
    (person,) = people
    predicates = {triple.predicate for triple in triples}
    missing_triples = []
    if "出生日期" not in predicates and (match := _BIRTH_DATE.search(text)):
        missing_triples.append(Triple(person, "出生日期", match[1] or match[2]))
    if "出生地" not in predicates:
        objects = {triple.object for triple in triples}
        for place in _BIRTHPLACE.findall(text):
            if place not in objects and _PLACE_NAME.search(place):
                missing_triples.append(Triple(person, "出生地", place))
                break
    return missing_triples


def add_inverse_marriages(triples: list[Triple]) -> list[Triple]:
    inverses = [
        Triple(triple.object, _INVERSE_PREDICATES[triple.predicate], triple.subject)
        for triple in triples
        if triple.predicate in _INVERSE_PREDICATES
    ]
    return list(dict.fromkeys(triples + inverses))


def merge_revised_triples(triples: list[Triple], revised_triples: list[Triple]) -> list[Triple]:
    """Add an incomplete list of `revised_triples`. A revised 出生日期 or 出生地 replaces that person's old one."""
    replaced = {triple[:2] for triple in revised_triples if triple.predicate in ("出生日期", "出生地")}
    return revised_triples + [triple for triple in triples if triple[:2] not in replaced]


def repair_triples(text: str, triples: Iterable[Triple]) -> list[Triple]:
    completed = [complete_birth_date(text, triple) for triple in triples]
    return add_inverse_marriages(completed + find_unlabelled_birth_triples(text, completed))
