"""Detects contradictory values of a predicate that has one value per subject."""

import re

# Of SKE's predicates. 上映时间, 人口数量, 董事长 and 国籍 vary by region or over time.
SINGLE_VALUED_PREDICATES = frozenset(
    "出生日期 出生地 祖籍 父亲 母亲 民族 身高 成立日期 总部地点 注册资本 首都 "  # noqa: SIM905
    "面积 占地面积 海拔 邮政编码 专业代码 目".split()
)
_NUMBER = re.compile(r"0*(\d+)")
_LETTER = re.compile(r"[^\W\d年月日号]")


def are_contradictory(first: str, second: str) -> bool:
    """Return False if one value only adds detail to the other: 1965年 and 1965-03-05, or 浙江杭州 and 浙江省杭州市."""
    if any(a != b for a, b in zip(_NUMBER.findall(first), _NUMBER.findall(second), strict=False)):
        return True
    shorter, longer = sorted((_LETTER.findall(first), _LETTER.findall(second)), key=len)
    remaining = iter(longer)
    return not all(letter in remaining for letter in shorter)  # a subsequence test
