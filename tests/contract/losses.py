"""What a JSON value has lost since it was recorded. Objects may gain fields."""

import operator


def losses(old, new, where="", same=operator.eq):
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from losses(value, new[name], f"{where}.{name}", same)
            else:
                yield f"{where}.{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{where}[{index}]", same)
    elif not same(old, new):
        yield f"{where} was {old!r} and is {new!r}"
