"""Spoils a valid JSON request in a few places. The same seed spoils it in the same way."""

import copy
from functools import reduce
from operator import getitem


def nested(depth, key="a"):
    return reduce(lambda inner, _: {key: inner}, range(depth), {})


TEXTS = [
    *("", " ", "\n", "\0", "\ud800", "é😀\u202e", "a/b%2F?#", "null", "NaN", "1e999", "[1e999]", '{"a": "\\u0000"}'),
    *("a" * length for length in (65, 256, 1001, 20_001, 200_001)),
    *("[" * depth + "]" * depth for depth in (64, 150, 5000)),
    *("data:", "data:,", "data:;base64,=", "data:image/png;base64,AAAA", "data:application/pdf,x", "data:\0/\n,x"),
    *("0" * 32, "0" * 32 + "_0-0", "00000000-0000-0000-0000-000000000000", "9999-12-31T23:59:59Z"),
]
NUMBERS = [0, -1, 1, 99, 0.5, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308]
OTHERS = [None, True, False, [], {}, [None], [[]], [{}], {"": ""}, {"$ref": "#"}, *map(nested, (20, 31, 40, 55, 70))]
# Nearly any change to one of these is refused at once, so they are changed less often.
TAGS = ("jsonrpc", "method", "role", "type")


def places(value, path=()):
    """The path of each part of a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (*path, key)
        yield from places(value[key], (*path, key))


def part_at(value, path):
    return reduce(getitem, path, value)


def mutated(request, random):
    """A copy with up to three changes, and what they were. Most keep a value's type, so as to get past the parser."""
    changed, changes = copy.deepcopy(request), []
    paths = list(places(request))
    chosen = random.choices(paths, [1 if path[-1] in TAGS else 5 for path in paths], k=random.choice((1, 1, 2, 3)))
    # From the last to the first, so that no change moves the place of the next.
    for path in sorted(set(chosen), key=paths.index, reverse=True):
        holder, key = part_at(changed, path[:-1]), path[-1]
        match random.choice(("drop", "any", "graft", "alike", "alike", "alike")), holder[key]:
            case "drop", _:
                del holder[key]
                changes.append((path, "dropped"))
                continue
            case "graft", old:
                parts = (part_at(request, other) for other in paths)
                new = random.choice([part for part in parts if type(part) is type(old)])
            case "alike", str(old):
                new = random.choice(("", old)) + random.choice(TEXTS)
            case "alike", bool(old):
                new = not old
            case "alike", int() | float():
                new = random.choice(NUMBERS)
            case "alike", list(old):
                new = random.choice((old[::-1], old[:1], old[1:], old * 2, old[-1:] * 40))
            case "alike", dict(old):
                new = old | {random.choice(TEXTS): random.choice(random.choice((TEXTS, NUMBERS, OTHERS)))}
            case _:
                new = random.choice(random.choice((TEXTS, NUMBERS, OTHERS)))
        holder[key] = copy.deepcopy(new)
        changes.append((path, ascii(new)[:100]))
    return changed, changes
