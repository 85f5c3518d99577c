"""No JSON Schema or regular expression, from a tenant or a tenant's server, can run for long or fetch a URL."""

import tracemalloc

import pytest

from ports_common.validation import json_schema, patterns
from ports_common.validation.json_schema import check_schema, problems_with, quick_problems_with
from ports_common.validation.patterns import check_pattern, search


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"not a JSON Schema: at \$.type"),
        ({"pattern": "("}, "not a regular expression"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"$defs": {"a": {"anyOf": [{"not": {"$ref": "#"}}]}}, "$ref": "#/$defs/a"}, "leads back to itself"),
        ({"const": {"multipleOf": 0}, "$ref": "#/const"}, "not a JSON Schema"),
        ({"x": {"patternProperties": {}}, "$ref": "#/x"}, "patternProperties is not supported"),
        ({"$dynamicRef": "http://127.0.0.1/schema.json"}, "dynamicRef is not supported"),
        ({"$id": "http://127.0.0.1/a.json", "$ref": "b.json"}, "does not point to a part of this schema"),
        ({"not": {"$id": "urn:x", "$defs": {"n": {}}, "$ref": "#/$defs/n"}}, "only at its top"),
        ({"unevaluatedItems": False}, "unevaluatedItems is not supported"),
        ({"$ref": "http://127.0.0.1/schema.json"}, "does not point to a part of this schema"),
        ({"$ref": "#/$defs/missing"}, "does not point to a part of this schema"),
        ({"items": {"patternProperties": {"a": {}}}}, "patternProperties is not supported"),
        ({"description": "x" * json_schema.MAX_SCHEMA_BYTES}, "at most 100000 bytes"),
    ],
)
def test_an_unusable_schema_is_refused_with_its_cause(schema, message):
    with pytest.raises(ValueError, match=message):
        check_schema(schema)


def test_problems_name_their_place_and_are_few():
    schema = {"$defs": {"n": {"type": "integer"}}, "properties": {"items": {"items": {"$ref": "#/$defs/n"}}}}
    check_schema(schema)
    assert problems_with({"items": [1, 2]}, schema) == []
    problems = problems_with({"items": [1, *"abcdefgh"]}, schema)
    assert problems[0] == "$.items[1]: 'a' is not of type 'integer'"
    assert len(problems) == json_schema.MAX_PROBLEMS


SLOW_PATTERN = {"pattern": "^(a|aa)+$"}
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (SLOW_PATTERN, "a" * 80 + "!"),
        ({"items": {"$schema": "http://json-schema.org/draft-07/schema#", **SLOW_PATTERN}}, ["a" * 80 + "!"]),
        ({"$defs": DOUBLING, "$ref": "#/$defs/d0"}, 1),
        ({"uniqueItems": True}, [{"n": n} for n in range(100_000)]),
    ],
    ids=["pattern", "other dialect", "exponential", "unique objects"],
)
def test_a_check_that_would_take_for_ever_is_cut_short(schema, value, monkeypatch):
    monkeypatch.setattr(json_schema, "MAX_VALIDATION_SECONDS", 0.02)
    check_schema(schema)
    [problem] = problems_with(value, schema)
    assert "could not be checked within" in problem


def test_unique_items_compares_as_json_does():
    schema = {"uniqueItems": True}
    assert problems_with([1, True, "1", [1], {"a": 1}, {"a": True}], schema) == []
    assert problems_with([{"a": 1, "b": [2]}, {"b": [2.0], "a": 1}], schema) == ["$: item 1 repeats item 0"]


def test_a_schema_that_takes_too_long_to_read_is_refused(monkeypatch):
    monkeypatch.setattr(json_schema, "MAX_CHECK_SECONDS", 0.02)
    with pytest.raises(ValueError, match="could not be checked within"):
        check_schema({"anyOf": [{}] * 30_000})


@pytest.mark.parametrize(
    "schema",
    [
        {"patternProperties": {"^(a|aa)+$": {}}},
        {"propertyNames": {"pattern": "((a{999}){999}){999}"}},
        {"$defs": DOUBLING, "$ref": "#/$defs/d0", "unevaluatedProperties": False},
        {"$ref": "#"},
    ],
    ids=["patternProperties", "huge pattern", "unevaluatedProperties", "endless"],
)
def test_a_servers_unusable_schema_is_left_to_that_server(schema):
    assert quick_problems_with({"a" * 80 + "!": 1}, schema) == []
    with pytest.raises(ValueError, match=r"not supported|too large|leads back"):
        problems_with({"a" * 80 + "!": 1}, schema)


def test_on_an_event_loop_a_slow_check_is_left_to_the_server_too():
    assert quick_problems_with("a" * 80 + "!", SLOW_PATTERN) == []
    assert quick_problems_with(5, {"type": "string"}) == ["$: 5 is not of type 'string'"]


def test_a_servers_schema_that_is_slow_to_read_is_read_once(monkeypatch):
    schema = {"type": "string", "title": "Slow to read"}
    monkeypatch.setattr(json_schema, "QUICK_CHECK_SECONDS", 0)
    assert quick_problems_with(5, schema) == []
    monkeypatch.undo()
    assert quick_problems_with(5, schema) == []


def test_the_patterns_of_a_large_schema_are_compiled_once(monkeypatch):
    schema = {"items": {"properties": {f"f{n}": {"pattern": rf"^{n}-\d{{4}}$"} for n in range(100)}}}
    check_schema(schema)
    monkeypatch.setattr(patterns, "_compile", None)
    assert problems_with([{f"f{n}": f"{n}-2026" for n in range(100)}] * 2, schema) == []


def test_failed_options_keep_no_copies_of_the_value():
    schema = {"oneOf": [{"anyOf": [False] * 100}, *[False] * 100]}
    check_schema(schema)
    tracemalloc.start()
    try:
        assert len(problems_with("x" * 100_000, schema)) == 1
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_schemas_in_real_use_are_applied_as_their_authors_mean():
    node = {
        "properties": {
            "price": {"multipleOf": 0.01},
            "name": {"pattern": r"^\p{L}+$"},
            "patternProperties": {"oneOf": [{"type": "integer"}, {"type": "null"}]},
            "children": {"items": {"$ref": "#/definitions/node"}},
        }
    }
    schema = {"definitions": {"node": node}, "$ref": "#/definitions/node"}
    check_schema(schema)
    good = {"price": 19.99, "name": "Zoë", "patternProperties": None, "children": [{"price": 10**400}]}
    assert problems_with(good, schema) == []
    bad = {"price": 19.999, "name": "R2", "patternProperties": "1"}
    places = [problem.partition(":")[0] for problem in problems_with({"children": [bad]}, schema)]
    assert places == [f"$.children[0].{name}" for name in bad]


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(?:" * 30 + "a" + ")+" * 30, "too large or too deeply nested"),
        ("(" * 30 + "a" + "){1,}" * 30, "too large or too deeply nested"),
        ("(a{999}[(]){999}", "too large"),
        ("(a{999}[[:alpha:](]){999}", "too large"),
        ("(a{999})(?i){999}", "too large"),
        ("(a{999})(?#){999}", "comments"),
        ("(?fi)[\x01-\uffff]{999}", "flags other than"),
        ("(?x)(a{999}) {999}", "flags other than"),
        ("(a(?1))", "recursion"),
        ("a" * 1001, "at most 1000 characters"),
    ],
    ids=range(10),
)
def test_a_pattern_that_would_be_costly_to_compile_is_refused(pattern, cause):
    with pytest.raises(ValueError, match=cause):
        check_pattern(pattern)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"^(?!\.)(?!.*\.\.)([\w'+.-]*)[\w+-]@([A-Za-z0-9][A-Za-z0-9-]*\.)+[A-Za-z]{2,}$", "ann@shop.example"),
        (r"(?i)(?P<word>\w+) (?P=word)(?<!x)[^[\]]", "So so!"),
        (r"^(?:[A-Za-z0-9+/]{4}){256}[[:punct:]]\N{EURO SIGN}$", "A" * 1024 + "!€"),
    ],
    ids=["email", "groups", "counts"],
)
def test_patterns_in_real_use_match(pattern, text):
    assert search(check_pattern(pattern), text, 5)
