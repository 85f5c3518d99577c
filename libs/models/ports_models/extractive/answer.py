"""Chooses the excerpts that best answer a question, and sets them out with their citations."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ports_common.base.text import shorten
from ports_models.extractive.excerpts import Excerpt, split_passage

MAX_PASSAGES_READ = 8
MAX_PASSAGE_CHARACTERS = 8_000
MAX_QUOTES = 3
# A quote grows by whole sentences while it is shorter than this.
QUOTE_CHARACTERS = 260
MAX_SENTENCE_CHARACTERS = 700
MAX_LIST_ITEMS = 8
# A further quote must score at least this share of the best one.
MIN_SHARE_OF_BEST = 0.6
# What a word of the question is worth in the heading or title, and in a neighbouring sentence, against the excerpt.
HEADING_WEIGHT = 0.6
NEIGHBOUR_WEIGHT = 0.35
# Prose explains more than a table or code does.
KIND_WEIGHTS = {"sentence": 1.0, "item": 1.0, "row": 0.8, "code": 0.7}
# The search saw more of the documents than is seen here, so each place further down its ranking costs this much.
RANK_PENALTY = 0.12

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_]+")
_SUFFIX = re.compile(r"(?<=\w{3})(ations?|ments?|ings?|ies|ied|als?|ed|es|ly|(?<!s)s|e|y)$")
_COMMON = re.compile(
    "a|about|an|and|any|are|as|at|be|by|can|could|did|do|does|for|from|has|have|how|i|if|in|is|it|its|me|my|of|on|or|our"
    "|please|s|should|tell|that|the|there|this|to|was|we|were|what|when|where|which|who|why|will|with|would|you|your"
)
# Words that frame a question without saying what it is about.
_FRAMING = re.compile(r"^\s*(what happens|explain|describe)\b|(?<=\w )works?\?\s*$", re.IGNORECASE)
# A sentence that starts like this leans on the one before.
_LEANS_BACK = re.compile(r"(It|Its|They|Their|This|That|These|Those|Then|Otherwise|So|But|Each|Both|Such|He|She)\b")


@dataclass(frozen=True)
class Passage:
    ref: int
    title: str
    text: str


@dataclass(frozen=True)
class _Candidate:
    score: float
    passage: Passage
    excerpts: Sequence[Excerpt]
    place: int


def write_answer(question: str, passages: Sequence[Passage]) -> str:
    """A few quotes, prose before tables and code, from the best passage down. `passages` are in the search's order."""
    candidates = sorted(_score(question, passages[:MAX_PASSAGES_READ]), key=lambda candidate: -candidate.score)
    quotes: dict[Passage, list[Sequence[Excerpt]]] = {}
    quoted: set[str] = set()
    for candidate in candidates:
        weak = candidate.score < candidates[0].score * MIN_SHARE_OF_BEST or candidate.score == 0
        if sum(map(len, quotes.values())) == MAX_QUOTES or (quotes and weak):
            break
        excerpts = _widen(candidate.excerpts, candidate.place)
        if quoted.isdisjoint(excerpt.text for excerpt in excerpts):
            quoted.update(excerpt.text for excerpt in excerpts)
            quotes.setdefault(candidate.passage, []).append(excerpts)
    joined = [(quote, passage) for passage, its_quotes in quotes.items() for quote in _join_tables(its_quotes)]
    joined.sort(key=lambda pair: pair[0][0].kind in ("row", "code"))
    return "\n\n".join(_set_out(quote, passage) for quote, passage in joined)


def _join_tables(quotes: list[Sequence[Excerpt]]) -> list[list[Excerpt]]:
    """One passage's quotes in order, with the rows of a table under one head."""
    joined: list[list[Excerpt]] = []
    for quote in sorted(quotes, key=lambda quote: quote[0].block):
        if joined and quote[0].table_head and quote[0].table_head == joined[-1][-1].table_head:
            joined[-1] += quote
        else:
            joined.append(list(quote))
    return joined


def _terms(text: str) -> set[str]:
    return {_stem(word) for word in _WORD.findall(text.casefold()) if not _COMMON.fullmatch(word)}


def _stem(word: str) -> str:
    return re.sub(r"(\w)\1$", r"\1", _SUFFIX.sub("", word))


def _score(question: str, passages: Sequence[Passage]) -> list[_Candidate]:
    asked = _terms(_FRAMING.sub("", question))
    split = [split_passage(passage.text[:MAX_PASSAGE_CHARACTERS]) for passage in passages]
    found = [[_terms(excerpt.text) & asked for excerpt in excerpts] for excerpts in split]
    counts = Counter(term for passage_terms in found for terms in passage_terms for term in terms)
    total = sum(map(len, split))

    def weight(terms: set[str]) -> float:
        """Words that few of the excerpts have say most about which is meant."""
        return sum(math.log(1 + total / max(counts[term], 1)) for term in sorted(terms))

    candidates = []
    for rank, (passage, excerpts, terms) in enumerate(zip(passages, split, found, strict=True)):
        for place, excerpt in enumerate(excerpts):
            above = _terms(f"{passage.title} {excerpt.heading} {excerpt.topic} {excerpt.table_head}") & asked
            above -= terms[place]
            near = range(max(place - 1, 0), min(place + 2, len(excerpts)))
            beside = {term for other in near if excerpts[other].block == excerpt.block for term in terms[other]}
            score = weight(terms[place]) + HEADING_WEIGHT * weight(above)
            score += NEIGHBOUR_WEIGHT * weight(beside - terms[place] - above)
            # A section on the very subject is best quoted from its start.
            if not place or excerpt.heading != excerpts[place - 1].heading:
                score += HEADING_WEIGHT * weight(_terms(excerpt.heading) & asked)
            if not place or excerpt.block != excerpts[place - 1].block:
                score += HEADING_WEIGHT * weight(_terms(excerpt.topic) & asked)
            score *= KIND_WEIGHTS[excerpt.kind] / (1 + RANK_PENALTY * rank)
            candidates.append(_Candidate(score, passage, excerpts, place))
    return candidates


def _widen(excerpts: Sequence[Excerpt], place: int) -> Sequence[Excerpt]:
    """The excerpt, with as much around it as it needs to make sense."""
    first = last = place
    chosen = excerpts[place]
    if chosen.kind == "row":
        return [chosen]
    leans_back = place and excerpts[place - 1].block == chosen.block and _LEANS_BACK.match(chosen.text)
    if leans_back or (place and _introduces(excerpts[place - 1], chosen)):
        first -= 1
    while last + 1 < len(excerpts):
        following = excerpts[last + 1]
        short = sum(len(excerpt.text) for excerpt in excerpts[first : last + 1]) < QUOTE_CHARACTERS
        # A question that only repeats the one asked is answered by what follows it.
        continues = (short and following.block == excerpts[last].block) or excerpts[last].text.endswith("?")
        listing = following.kind in ("item", "row") and following.kind == excerpts[last].kind != excerpts[first].kind
        if following.heading != chosen.heading or last - first >= MAX_LIST_ITEMS:
            break
        if not (continues or listing or _introduces(excerpts[last], following)):
            break
        last += 1
    return excerpts[first : last + 1]


def _introduces(excerpt: Excerpt, following: Excerpt) -> bool:
    return excerpt.text.endswith(":") and excerpt.heading == following.heading


def _set_out(excerpts: Sequence[Excerpt], passage: Passage) -> str:
    """Markdown. The citation follows the prose, or the words that lead in to a list, a table or code."""
    first = excerpts[0]
    blocks = [f"From {passage.title or 'the documents'}:"] if first.kind == "code" or first.table_head else []
    for before, excerpt in zip([None, *excerpts], excerpts, strict=False):
        text = excerpt.text if excerpt.kind == "code" else shorten(excerpt.text, MAX_SENTENCE_CHARACTERS)
        if excerpt.table_head and before is not None and before.table_head == excerpt.table_head:
            blocks[-1] += f"\n{text}"
        elif excerpt.table_head:
            blocks.append(f"{excerpt.table_head}\n{text}")
        elif before is not None and before.block == excerpt.block and excerpt.kind != "row":
            blocks[-1] += f" {text}"
        elif before is None or excerpt.kind in ("sentence", "code"):
            blocks.append(text)
        elif before.kind == excerpt.kind and len(blocks) > 1:
            blocks[-1] += f"\n- {text}"
        else:
            blocks.append(f"- {text}")
    if blocks[0].endswith(":"):
        blocks[0] = f"{blocks[0][:-1]} [{passage.ref}]:"
    else:
        blocks[-1 if excerpts[-1].kind == "sentence" else 0] += f" [{passage.ref}]"
    return "\n\n".join(blocks)
