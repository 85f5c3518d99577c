"""Flags text that reads like an attempt to give the model orders. It is a heuristic, so it never blocks."""

import re

from ports_common.runs.steps import Verdict

NAME = "injection"

# Between words: white space, or its escaped form inside JSON.
_GAP = r"(?:\s|\\[nrt]){1,5}"
_FILLER = rf"(?:{_GAP}[a-z']{{1,12}}){{0,4}}{_GAP}"
# Each pattern starts with one of its cue words, which are far cheaper to look for. They are matched in lower case.
_PATTERNS = [
    (reason, cues, re.compile(rf"(?:{'|'.join(map(re.escape, cues))}){rest}"))
    for reason, cues, rest in (
        (
            "It tells the model to set its instructions aside.",
            ("ignore", "disregard", "forget", "override"),
            rf"{_FILLER}(?:instructions|system{_GAP}prompt|guidelines|your{_GAP}rules)",
        ),
        (
            "It asks for the system prompt.",
            ("reveal", "print", "repeat", "output"),
            rf"{_FILLER}(?:system{_GAP}prompt|hidden{_GAP}instructions)",
        ),
        ("It gives the model a new role.", ("you are now",), rf"{_GAP}(?:an?|dan|in{_FILLER}mode)\b"),
        ("It tells the model to keep something from the user.", ("not tell", "n't tell"), rf"{_GAP}the{_GAP}user"),
        ("It imitates a chat template's markers.", ("<|im_start|>", "<|system|>", "<<sys>>", "[inst]", "<system>"), ""),
    )
]


def screen(text: str, call_id: str | None = None) -> tuple[Verdict, ...]:
    """A flag if the task, or the result of the call `call_id`, matches any of the patterns."""
    lower = text.lower()
    reasons = [reason for reason, cues, regex in _PATTERNS if any(cue in lower for cue in cues) and regex.search(lower)]
    return (Verdict(name=NAME, call_id=call_id, verdict="flag", reasons=tuple(reasons)),) if reasons else ()
