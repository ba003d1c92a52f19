"""The original's post-processing rules for SKE. Each maps a case-folded sentence and its triples to triples."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from kg2019.triples.types import SpanTriple

SKE_PREDICATES = frozenset(
    "祖籍 父亲 总部地点 出生地 目 面积 简称 上映时间 妻子 所属专辑 注册资本 首都 导演 字 身高 出品公司 修业年限 "  # noqa: SIM905
    "出生日期 制片人 母亲 编剧 国籍 海拔 连载网站 丈夫 朝代 民族 号 出版社 主持人 专业代码 歌手 作词 主角 董事长 "
    "成立日期 毕业院校 占地面积 官方语言 邮政编码 人口数量 所在城市 作者 作曲 气候 嘉宾 主演 改编自 创始人".split()
)
SPOUSE_PREDICATES = {"妻子": "丈夫", "丈夫": "妻子"}
KINSHIP_PREDICATES = "父亲", "母亲", *SPOUSE_PREDICATES
_COMPANY_SUFFIXES = re.compile(
    "(?:保险有限公司|传媒股份有限公司|传媒有限公司|文化传媒有限公司|股份有限公司|有限责任公司|有限公司"
    "|集团公司|集团|公司|电视台|工作室|株式会社|中心|影视传媒)*"
)
_LIST_ITEM = re.compile(r"[^、，\s](?:[^、，]*[^、，\s])?")
_LATIN = re.compile("[a-z]+")
_CHINESE = re.compile("[\u4e00-\u9fff]+")


def apply_ske_rules(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    return apply_postprocessing_rules(text, drop_albums_as_songs(text, add_spouses(triples)))


def apply_postprocessing_rules(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    kept = [result for triple in triples for result in _apply_predicate_rule(text, triple)]
    kept = kept or restore_taxon(text, triples)
    return complete_families(text, merge_pairs(text, deduplicate_triples(text, kept))) if len(kept) > 1 else kept


def deduplicate_triples(text: str, triples: Iterable[SpanTriple]) -> list[SpanTriple]:
    """Keep the highest-scoring mention of each distinct triple."""
    best: dict[tuple[str, str, str], SpanTriple] = {}
    for triple in triples:
        if triple.score > best.setdefault(key := triple.get_strings(text), triple).score:
            best[key] = triple
    return list(best.values())


def add_spouses(triples: list[SpanTriple]) -> list[SpanTriple]:
    return triples + [
        SpanTriple(triple.object, SPOUSE_PREDICATES[triple.predicate], triple.subject, triple.score)
        for triple in triples
        if triple.predicate in SPOUSE_PREDICATES
    ]


def drop_albums_as_songs(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    album_triples = [triple.get_strings(text) for triple in triples if triple.predicate == "所属专辑"]
    albums = {album for _, _, album in album_triples} - {song for song, _, _ in album_triples}
    return [
        triple
        for triple in triples
        if not (albums and triple.predicate in ("歌手", "作词", "作曲") and triple.get_strings(text)[0] in albums)
    ]


# Per-predicate rules. Each returns the triple's replacements, or None if it does not apply.

type Replacements = list[SpanTriple] | None
type PredicateRule = Callable[[str, SpanTriple], Replacements]


def drop_family_or_genus(text: str, triple: SpanTriple) -> Replacements:
    return [] if triple.get_strings(text)[0].endswith(("科", "属")) else None


def drop_party_as_nation(text: str, triple: SpanTriple) -> Replacements:
    return [] if triple.get_strings(text)[2] == "中国" and text.count("中国") == 1 and "中国共产党" in text else None


def drop_organisation_as_author(text: str, triple: SpanTriple) -> Replacements:
    return [] if triple.get_strings(text)[2].endswith(("公司", "学会", "出版社", "委员会")) else None


def drop_reflexive_kinship(text: str, triple: SpanTriple) -> Replacements:
    subject, _, object_ = triple.get_strings(text)
    return [] if subject == object_ else None


def extend_climate(text: str, triple: SpanTriple) -> Replacements:
    start, end = triple.object
    return (
        [triple._replace(object=(start - 1, end))]
        if start and end - start > 1 and text[start - 1] in "南北亚中"
        else None
    )


def trim_ancestral_home(text: str, triple: SpanTriple) -> Replacements:
    start, end = triple.object
    return [triple._replace(object=(start, end - 1))] if end - start > 1 and text[end - 1] == "人" else None


def extend_publisher(text: str, triple: SpanTriple) -> Replacements:
    start, end = triple.object
    return [triple._replace(object=(start, end + len("出版社")))] if text.startswith("出版社", end) else None


def extend_company_subject(text: str, triple: SpanTriple) -> Replacements:
    return [triple._replace(subject=(triple.subject[0], _find_company_end(text, triple.subject[1])))]


def extend_company_object(text: str, triple: SpanTriple) -> Replacements:
    return [triple._replace(object=(triple.object[0], _find_company_end(text, triple.object[1])))]


def split_list(text: str, triple: SpanTriple) -> list[SpanTriple]:
    return [triple._replace(object=item.span()) for item in _LIST_ITEM.finditer(text, *triple.object)]


def _find_company_end(text: str, end: int) -> int:
    return suffixes.end() if (suffixes := _COMPANY_SUFFIXES.match(text, end)) else end


PREDICATE_RULES: dict[str, PredicateRule] = {
    "目": drop_family_or_genus,
    "国籍": drop_party_as_nation,
    "作者": drop_organisation_as_author,
    **dict.fromkeys(KINSHIP_PREDICATES, drop_reflexive_kinship),
    "气候": extend_climate,
    "祖籍": trim_ancestral_home,
    "出版社": extend_publisher,
    **dict.fromkeys(
        ("成立日期", "注册资本", "董事长", "创始人", "总部地点", "占地面积", "简称"), extend_company_subject
    ),
    "出品公司": extend_company_object,
}


def _apply_predicate_rule(text: str, triple: SpanTriple) -> list[SpanTriple]:
    replacements = rule(text, triple) if (rule := PREDICATE_RULES.get(triple.predicate)) else None
    return split_list(text, triple) if replacements is None else replacements


# Sentence-level rules


def restore_taxon(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Return one dropped 目 triple for a sentence that has no triple left, preferring a genus (属) to a family (科)."""
    taxa = [triple for triple in triples if triple.predicate == "目"]
    return sorted(taxa, key=lambda triple: (not triple.get_strings(text)[0].endswith("属"), -triple.score))[:1]


def merge_pairs(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    """Merge groups of exactly two triples that differ only in the object, then only in the subject."""
    for shared, varying in (0, 2), (2, 0):
        groups = defaultdict(list)
        for triple in triples:
            groups[triple.get_strings(text)[shared], triple.predicate].append(triple)
        triples = []
        for group in groups.values():
            if len(group) == 2:
                names = [triple.get_strings(text)[varying] for triple in group]
                group = (varying == 2 and join_latin(text, group, names)) or keep_longer_entity(group, names)
            triples += group
    return triples


def join_latin(text: str, pair: list[SpanTriple], names: list[str]) -> Replacements:
    if all(map(_LATIN.fullmatch, names)):
        for joined in " ".join(names), " ".join(reversed(names)):
            if (start := text.find(joined)) >= 0:
                return [
                    pair[0]._replace(object=(start, start + len(joined)), score=min(triple.score for triple in pair))
                ]
    return None


def keep_longer_entity(pair: list[SpanTriple], names: list[str]) -> list[SpanTriple]:
    shorter, longer = sorted(names, key=len)
    if shorter not in longer or not _CHINESE.fullmatch(longer):
        return pair
    if any(shorter + connective in longer or connective + shorter in longer for connective in "和的"):
        return pair
    return [pair[names.index(longer)]]


def complete_families(text: str, triples: list[SpanTriple]) -> list[SpanTriple]:
    if not any(triple.predicate in ("父亲", "母亲") for triple in triples):
        return triples
    triples_by_subject: dict[str, dict[str, list[SpanTriple]]] = defaultdict(lambda: defaultdict(list))
    for triple in triples:
        triples_by_subject[triple.get_strings(text)[0]][triple.predicate].append(triple)
    added = []
    for child, by_predicate in triples_by_subject.items():
        if by_predicate.keys() == {"父亲", "母亲"} and len(by_predicate["父亲"]) == len(by_predicate["母亲"]) == 1:
            father, mother = by_predicate["父亲"][0], by_predicate["母亲"][0]
            if father.get_strings(text)[2] != mother.get_strings(text)[2]:
                added += add_spouses(
                    [SpanTriple(father.object, "妻子", mother.object, min(father.score, mother.score))]
                )
        for parent, spouse, other_parent in ("父亲", "妻子", "母亲"), ("母亲", "丈夫", "父亲"):
            if parent in by_predicate and other_parent not in by_predicate:
                triple = by_predicate[parent][0]
                for marriage in triples_by_subject.get(triple.get_strings(text)[2], {}).get(spouse, [])[:1]:
                    if marriage.get_strings(text)[2] != child:
                        added.append(
                            SpanTriple(triple.subject, other_parent, marriage.object, min(triple.score, marriage.score))
                        )
    return triples + added
