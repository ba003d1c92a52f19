"""Reads real, unlabelled text, for the word vectors and for cue-free negatives."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from random import Random

from kg2019.text.normalization import convert_to_simplified
from tools.line_files import read_lines, read_texts
from tools.training_sets.held_out import is_held_out, is_scoring_news, is_scoring_paragraph, split_sentences

MIN_SENTENCE_LENGTH, MAX_SENTENCE_LENGTH, MIN_CUE_FREE_LENGTH = 8, 200, 15
REVIEW_FILES = "core_entity/dianping_train.json.gz", "core_entity/mafengwo_train.json.gz"
# A sentence that matches none of these is assumed to state no SKE fact.
ANY_CUE = re.compile(
    "[《<〈字号籍族父母妻夫娶嫁婚儿女子爸妈生演唱曲词著编导创建立科属目朝代]|作[者家品]|毕业|学[院校位士]|大学|就读|出[版品]|"
    "总部|位于|坐落|地处|首都|都城|面积|占地|海拔|人口|身高|气候|简称|语言|邮|资本|董事|主[持角]|嘉宾|专辑|上映|连载|制片|"
    r"公司|[国省市县州]人|人[，。]|老[公婆]|太太|配偶|皇后|妃|[（(]\d{3,4}|是[^，。]{0,6}国|运动员|歌手"
)
# The name that opens the lead paragraph of an article.
HEADWORD = re.compile(
    r"(?!\d+年|[这该此其他她它本在由于因但而当自从根据随为目现另除虽如以])"
    r"(《[^《》]{1,30}》|(?:(?![的了是也都就还则])[\w·‧]){2,18})"
    r"(?=[（(][^）)]*[）)][，是为]|，?是[一位中]|，(?:字|号|又|亦|原名|本名|男|女|简称|全称|位于))"
)


def is_usable_sentence(sentence: str) -> bool:
    return MIN_SENTENCE_LENGTH <= len(sentence) <= MAX_SENTENCE_LENGTH and len(sentence.splitlines()) == 1


def select_sentences(texts: Iterable[str], held_out_keys: set[str]) -> Iterator[str]:
    """Yield the usable sentences of each text that is not held out."""
    for text in texts:
        if not is_held_out(text, held_out_keys):
            yield from filter(is_usable_sentence, split_sentences(text))


def shuffle_texts(texts: Iterable[str]) -> list[str]:
    shuffled = list(texts)
    Random(0).shuffle(shuffled)
    return shuffled


def simplify_texts(texts: Iterable[str]) -> Iterator[str]:
    return map(convert_to_simplified, texts)


def read_wikipedia(data_directory: Path) -> Iterator[str]:
    """Yield the paragraphs that are not reserved for scoring, in file order and not yet simplified."""
    paragraphs = read_lines(data_directory / "corpus/zhwiki.txt.gz")
    return (paragraph for paragraph in paragraphs if not is_scoring_paragraph(paragraph))


def read_news(data_directory: Path) -> list[str]:
    return shuffle_texts(x for x in read_lines(data_directory / "corpus/news.txt.gz") if not is_scoring_news(x))


def read_reviews(data_directory: Path) -> list[str]:
    return shuffle_texts(text for name in REVIEW_FILES for text in read_texts(data_directory / name))


@cache
def read_scoring_texts(data_directory: Path) -> list[str]:
    """Return the news lines and simplified Wikipedia paragraphs that are reserved for scoring."""
    news = filter(is_scoring_news, read_lines(data_directory / "corpus/news.txt.gz"))
    paragraphs = filter(is_scoring_paragraph, read_lines(data_directory / "corpus/zhwiki.txt.gz"))
    return [*news, *simplify_texts(paragraphs)]


def is_cue_free(sentence: str) -> bool:
    return len(sentence) >= MIN_CUE_FREE_LENGTH and not ANY_CUE.search(sentence)


def read_wikipedia_sentences(paragraphs: Iterable[str], held_out_keys: set[str]) -> Iterator[tuple[str, str]]:
    """Yield (topic, sentence). The topic is the latest headword, or "" for the sentence that has the headword."""
    topic = ""
    for paragraph in paragraphs:
        if not is_held_out(paragraph, held_out_keys):
            for index, sentence in enumerate(split_sentences(paragraph)):
                headword = None if index else HEADWORD.match(sentence)
                topic = headword[1] if headword else topic
                if is_usable_sentence(sentence) and "|" not in sentence:
                    yield "" if headword else topic, sentence
