"""Finds the changes between two OpenAPI documents that would break a client of the older one.

A request that was valid must stay valid and keep its defaults. A reply must keep each field and its type. The
comparers on PyPI and npm do not look inside an event stream, which is where a run's frames are described.
"""

import math
from functools import reduce
from operator import getitem

from tests.contract.losses import losses

UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
SUBSCHEMAS = ("items", "additionalProperties", "propertyNames", "contentSchema")
PROSE = ("title", "description", "examples", "deprecated", "discriminator")
# Any other keyword may be dropped from a request, and otherwise must stay as it is.
UNDERSTOOD = {*UPPER_BOUNDS, *LOWER_BOUNDS, *SUBSCHEMAS, *PROSE, "type", "properties", "required", "enum", "default"}


def breaks(old, new):
    """One line for each."""
    requests, replies, found = _Requests(old, new), _Replies(old, new), []
    for path, operations in old["paths"].items():
        for method, before in operations.items():
            where, after = f"{method.upper()} {path}", new["paths"].get(path, {}).get(method)
            if after is None:
                found.append(f"{where} is gone")
                continue
            found += losses(before["operationId"], after["operationId"], f"{where} operationId")
            found += _access(before, after, where)
            found += requests.operation(before, after, where)
            found += replies.operation(before, after, where)
    return found


def _access(before, after, where):
    """Any one entry will do, and each needs all the scopes that it lists."""
    olds, news = (operation.get("security") or [{}] for operation in (before, after))
    for old in olds:
        if not any(all(scheme in old and set(new[scheme]) <= set(old[scheme]) for scheme in new) for new in news):
            yield f"{where} no longer admits {old or 'a caller without a key'}"


class _Comparison:
    def __init__(self, old, new):
        self._old, self._new = old, new
        self._under_way = set()

    def content(self, before, after, where):
        for media_type, old in before.get("content", {}).items():
            if (new := after.get("content", {}).get(media_type)) is None:
                yield f"{where} as {media_type} is gone"
            else:
                for keyword in ("schema", "itemSchema"):
                    yield from self.schema(old.get(keyword, {}), new.get(keyword, {}), where)

    def schema(self, old, new, where):
        if (pair := (id(old), id(new))) in self._under_way:  # a schema that contains itself
            return []
        self._under_way.add(pair)
        found = list(self.union(_alternatives(old, self._old), _alternatives(new, self._new), where))
        self._under_way.remove(pair)
        return found

    def closest(self, pairs, where):
        return min((list(self.alternative(old, new, where)) for old, new in pairs), key=len)

    def alternative(self, old, new, where):
        for name, schema in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                yield from self.schema(schema, new["properties"][name], f"{where}.{name}")
            else:
                yield f"{where}.{name} is gone"
        if "enum" in old and "enum" in new:
            yield from (f"{where} has lost the value {value!r}" for value in old["enum"] if value not in new["enum"])
        for keyword in SUBSCHEMAS:
            # `false` only forbids unknown fields, and each known one has been compared.
            if (keyword in old or keyword in new) and False not in (old.get(keyword), new.get(keyword)):
                yield from self.schema(old.get(keyword, True), new.get(keyword, True), f"{where}[{keyword}]")


class _Requests(_Comparison):
    def operation(self, before, after, where):
        old, new = (_parameters(operation) for operation in (before, after))
        for name, parameter in old.items():
            if name in new:
                yield from self.schema(parameter["schema"], new[name]["schema"], f"{where} {name}")
            else:
                yield f"{where} {name} is gone"
        old["body"], new["body"] = before.get("requestBody", {}), after.get("requestBody", {})
        for name, part in new.items():
            if part.get("required") and not old.get(name, {}).get("required"):
                yield f"{where} {name} is now required"
        yield from self.content(old["body"], new["body"], f"{where} body")

    def union(self, olds, news, where):
        for old in olds:
            if pairs := [(old, new) for new in news if _covers(new, old)]:
                yield from self.closest(pairs, where)
            else:
                yield f"{where} no longer takes {_name(old)}"

    def alternative(self, old, new, where):
        yield from super().alternative(old, new, where)
        for name in new.get("required", []):
            if name not in old.get("required", []):
                yield f"{where}.{name} is now required"
        if "default" in old:
            yield from losses(old["default"], new.get("default"), f"{where} default")
        stricter = [
            *(bound for bound in UPPER_BOUNDS if new.get(bound, math.inf) < old.get(bound, math.inf)),
            *(bound for bound in LOWER_BOUNDS if new.get(bound, -math.inf) > old.get(bound, -math.inf)),
            *(keyword for keyword in sorted(new.keys() - UNDERSTOOD) if new[keyword] != old.get(keyword)),
            *(["enum"] if "enum" in new and "enum" not in old else []),
            *(keyword for keyword in SUBSCHEMAS if new.get(keyword) is False and old.get(keyword) is not False),
        ]
        yield from (f"{where} now has {keyword} {new[keyword]!r}" for keyword in stricter)


class _Replies(_Comparison):
    def operation(self, before, after, where):
        for status, old in before["responses"].items():
            if (new := after["responses"].get(status)) is None:
                yield f"{where} {status} is gone"
                continue
            old, new = _resolved(old, self._old), _resolved(new, self._new)
            for header in old.get("headers", {}).keys() - new.get("headers", {}).keys():
                yield f"{where} {status} header {header} is gone"
            yield from self.content(old, new, f"{where} {status}")

    def union(self, olds, news, where):
        for new in news:
            if pairs := [(old, new) for old in olds if _covers(old, new)]:
                yield from self.closest(pairs, where)
            elif not (_tag(new) and any(map(_tag, olds))):  # frame types are an open set
                yield f"{where} may now be {_name(new)}"
        for old in olds:
            if _tag(old) and _tag(old) not in map(_tag, news):
                yield f"{where} is never {_name(old)} any more"

    def alternative(self, old, new, where):
        yield from super().alternative(old, new, where)
        for name in old.get("required", []):
            if name in new.get("properties", {}) and name not in new.get("required", []):
                yield f"{where}.{name} may now be missing"
        for keyword in sorted(old.keys() - UNDERSTOOD - {"pattern"}):
            yield from losses(old[keyword], new.get(keyword), f"{where} {keyword}")


def _parameters(operation):
    return {
        f"{each['in']} {each['name'].lower() if each['in'] == 'header' else each['name']}": each
        for each in operation.get("parameters", [])
    }


def _resolved(part, document):
    return reduce(getitem, part["$ref"].split("/")[1:], document) if "$ref" in part else part


def _alternatives(schema, document):
    """A schema as plain ones, with no reference, union or constant at their top."""
    rest = {} if schema is True else dict(schema)
    if reference := rest.pop("$ref", None):
        choices = [_resolved({"$ref": reference}, document)]
    elif isinstance(rest.get("type"), list):
        choices = [{"type": name} for name in rest.pop("type")]
    else:
        choices = rest.pop("anyOf", None) or rest.pop("oneOf", None)
    if choices:
        return [plain | rest for choice in choices for plain in _alternatives(choice, document)]
    if "const" in rest:
        rest["enum"] = [rest.pop("const")]
    return [rest]


def _tag(schema):
    """The constant `type` field that tells the objects of a union apart."""
    return schema.get("properties", {}).get("type", {}).get("const")


def _covers(wide, narrow):
    types = wide.get("type"), narrow.get("type")
    return types[0] is None or types == ("number", "integer") or (types[0] == types[1] and _tag(wide) == _tag(narrow))


def _name(schema):
    return _tag(schema) or schema.get("type", "anything")
