"""The breaks that were made on purpose. docs/releasing.md says when one may be."""

import re

# A regular expression for the lines that a guard reports, and words from the break's entry in CHANGELOG.md.
DELIBERATE = {}


def unexcused(breaks, changelog, deliberate=DELIBERATE):
    announced = [pattern for pattern, entry in deliberate.items() if entry and entry in " ".join(changelog.split())]
    return [line for line in breaks if not any(re.search(pattern, line) for pattern in announced)]
