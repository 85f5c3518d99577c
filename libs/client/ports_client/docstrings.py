"""Splits a docstring into what it says of the function, and of each parameter."""

import re
from textwrap import dedent

_GOOGLE_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_GOOGLE_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE)
_SPHINX_ENTRY = re.compile(r"^:param (?:[^:\n]+ )?(\w+):(.*\n(?:[ \t]+.*\n)*)", re.MULTILINE)


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Parameters are described under `Args:`, or each with `:param NAME:`."""
    text = docstring + "\n"
    entries = _SPHINX_ENTRY.findall(text)
    for section in _GOOGLE_SECTION.findall(text):
        entries += _GOOGLE_ENTRY.findall(dedent(section))
    description = _SPHINX_ENTRY.sub("", _GOOGLE_SECTION.sub("", text)).strip()
    return description, {name: " ".join(words.split()) for name, words in entries}
