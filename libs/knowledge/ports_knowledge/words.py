"""Splits text into the words that are indexed and searched for. Postgres stems them and drops stop words.

Postgres's own parser is not used: it depends on the database's locale, keeps accents, and skips text in angle brackets.
"""

import unicodedata

import regex

MAX_WORD_CHARACTERS = 100

# Scripts written without spaces. Each character is a word, and each pair of neighbours an extra word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_SPACED_WORD = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]++"
_WORD = regex.compile(rf"{_SPACED_WORD}(?:(?<=\p{{L}})(?:\+\+|#)(?!\w))?|{_UNSPACED}", regex.V1)
_PAIR = regex.compile(f"{_UNSPACED}{{2}}", regex.V1)
_JOINED = regex.compile(rf"{_SPACED_WORD}(?:(?:_++|[-./:]){_SPACED_WORD})*+", regex.V1)
_JOINER = regex.compile(r"[-./:_]+")
_MARKS_AN_IDENTIFIER = regex.compile(r"[_\d]")
# In other scripts a mark makes a different letter, which their stemmers depend on.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+|[\xad\u200c\u200d\u2060\ufeff]")
# In a log, its last letter would join the word that follows.
_TERMINAL_COLOUR = regex.compile(r"\x1b\[[\d;]{0,30}m")
_UNDECOMPOSED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe", "ё": "\u0435"})


def fold(text: str) -> str:
    """`text` without differences of case, accents, ligatures or spacing."""
    text = _TERMINAL_COLOUR.sub("", text) if "\x1b" in text else text
    if not text.isascii():
        bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
        text = unicodedata.normalize("NFC", bare).translate(_UNDECOMPOSED)
    return " ".join(text.lower().split())


def words_of(text: str) -> list[str]:
    """The folded words of `text`, in order."""
    return [word[:MAX_WORD_CHARACTERS] for word in _WORD.findall(fold(text))]


def compounds_of(text: str) -> list[str]:
    """Identifiers as single words, so that ERR_4012 and err-4012 outrank a text with ERR_4013 and 4012."""
    folded = fold(text)
    identifiers = [
        _JOINER.sub("_", joined)[:MAX_WORD_CHARACTERS]
        for joined in _JOINED.findall(folded)
        if not joined.isalnum() and _MARKS_AN_IDENTIFIER.search(joined) and _JOINER.search(joined)
    ]
    return identifiers if folded.isascii() else identifiers + _PAIR.findall(folded, overlapped=True)


def search_words_of(text: str) -> list[str]:
    return words_of(text) + compounds_of(text)
