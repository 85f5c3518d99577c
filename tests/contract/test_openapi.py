"""The REST API stays compatible with every release, by a comparison that can tell a break from an addition."""

import json

import pytest

from tests.contract.openapi_breaks import breaks
from tests.contract.openapi_document import current_document
from tests.contract.releases import OPENAPI, RELEASES, every_release

CREATE, STREAM = "/api/v1/agents/{slug}/runs", "/api/v1/runs/{id}/stream"
GONE = object()
TEXT, NULL = {"type": "string"}, {"type": "null"}


@pytest.fixture(scope="module")
def current():
    return current_document()


def test_the_committed_document_is_current(current):
    is_current = OPENAPI.read_text("utf-8") == current  # pytest would take minutes to show the difference
    assert is_current, "openapi.json is stale: run make openapi"


@every_release
def test_no_client_of_a_release_is_broken(release, current):
    release.check(breaks(release.json("openapi.json"), json.loads(current)))


def schema(*path):
    return "components", "schemas", *path


def field(name, *path):
    return schema(name, "properties", *path)


def create(*path):
    return "paths", CREATE, "post", *path


def frames(*path):
    events = "paths", STREAM, "get", "responses", "200", "content", "text/event-stream", "schema"
    return *events, "properties", "data", "contentSchema", "anyOf", *path


def plus(item):
    return lambda items: [*items, item]


def without(item):
    return lambda items: [each for each in items if each != item]


def query(name, **fields):
    return {"name": name, "in": "query", "schema": TEXT, **fields}


def breaks_of(path, change):
    """What is reported when one value changes in two operations of the first release."""
    old, new = (RELEASES[0].json("openapi.json") for _ in range(2))
    old["paths"] = {name: old["paths"][name] for name in (CREATE, STREAM, "/api/v1/agents/{slug}")}
    parent = new
    for key in path[:-1]:
        parent = parent[key]
    if change is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = change(parent[path[-1]]) if callable(change) else change
    return breaks(old, new)


BREAKS = {
    "runs is gone": (("paths", CREATE), GONE),
    "operationId was 'createAgentRun'": (create("operationId"), "startRun"),
    "no longer admits {'key': ['agents:run']}": (create("security"), [{"key": ["admin"]}]),
    "query wait is gone": (create("parameters"), lambda items: [each for each in items if each["name"] != "wait"]),
    "query tenant is now required": (create("parameters"), plus(query("tenant", required=True))),
    "body as application/json is gone": (create("requestBody", "content", "application/json"), GONE),
    "body.subject is gone": (field("NewRun", "subject"), GONE),
    "body.subject is now required": (schema("NewRun", "required"), plus("subject")),
    "body.subject no longer takes null": (field("NewRun", "subject"), TEXT),
    "body.input no longer takes string": (field("NewRun", "input"), {"type": "object"}),
    "body.input now has maxLength 10": (field("NewRun", "input", "maxLength"), 10),
    "body.input now has minLength 10": (field("NewRun", "input", "minLength"), 10),
    "body.input now has pattern": (field("NewRun", "input", "pattern"), "^a"),
    "body.input now has enum": (field("NewRun", "input", "enum"), ["a"]),
    "body.trigger has lost the value 'ui'": (field("NewRun", "trigger", "enum"), without("ui")),
    "body.deltas default was False": (field("NewRun", "deltas", "default"), True),
    "body.config.modelSlot default was 'default'": (field("AgentConfig", "modelSlot", "default"), "small"),
    "202 is gone": (create("responses"), lambda replies: {"200": replies.pop("202"), **replies}),
    "4XX.code is gone": (field("Problem", "code"), GONE),
    "202.answer is gone": (field("Run", "answer"), GONE),
    "202.agent may now be missing": (schema("Run", "required"), without("agent")),
    "202.agent may now be null": (field("Run", "agent"), {"anyOf": [TEXT, NULL]}),
    "202.costUsd may now be string": (field("Run", "costUsd"), TEXT),
    "202.tokensIn may now be number": (field("Run", "tokensIn"), {"type": "number"}),
    "202.createdAt format was 'date-time'": (field("Run", "createdAt"), TEXT),
    "202.citations[items].quote is gone": (field("Citation", "quote"), GONE),
    "data[contentSchema].answer is gone": (field("FinalFrame", "answer"), GONE),
    "is never final any more": (field("FinalFrame", "type", "const"), "done"),
}

ADDITIONS = {
    "a route": (("paths", "/api/v1/new"), {"get": {"operationId": "new", "responses": {}}}),
    "another scope that will do": (create("security"), plus({"key": ["agents:write"]})),
    "an optional parameter": (create("parameters"), plus(query("priority"))),
    "an optional request field": (field("NewRun", "priority"), TEXT),
    "a field that becomes optional": (schema("NewRun", "required"), without("input")),
    "a field that takes null too": (field("NewRun", "input"), lambda old: {"anyOf": [old, NULL]}),
    "a higher limit": (field("NewRun", "input", "maxLength"), lambda old: 2 * old),
    "another value": (field("NewRun", "trigger", "enum"), plus("cli")),
    "a config field": (field("AgentConfig", "topK"), {"type": "integer", "default": 5}),
    "a reply field": (field("Run", "priority"), TEXT),
    "a reply field that is never null any more": (field("Run", "answer"), TEXT),
    "a frame type": (frames(), plus({"type": "object", "properties": {"type": {"const": "note", **TEXT}}})),
    "another status": (create("responses", "502"), {"description": "A proxy failed."}),
    "new prose": (field("Run", "answer", "description"), "In other words."),
}


@pytest.mark.parametrize("expected", BREAKS)
def test_a_break_is_reported(expected):
    found = breaks_of(*BREAKS[expected])
    assert any(expected in line for line in found), found


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_addition_is_not_reported(addition):
    assert breaks_of(*ADDITIONS[addition]) == []
