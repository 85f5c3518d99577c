"""Schemathesis's hooks. They put real ids and names into most requests, and our own servers into every `url`."""

import json
import os
from collections import Counter
from pathlib import Path

import schemathesis
from schemathesis.core.failures import AcceptedNegativeData

FOLDER = Path(os.environ["STEERING_FOLDER"])
KNOWN = json.loads((FOLDER / "known.json").read_text())
# A generated value of these is all but always refused, which would hide the rest of the request.
OPAQUE = ("cursor", "X-Workspace-Id", "If-Match", "If-None-Match")
READ_FILES = ("putGoldenSet", "importEntities", "importRelations")
WRONG_BODIES = set()
SENT = Counter()


@schemathesis.hook
def before_call(_context, case, kwargs):
    operation = case.operation.definition.raw["operationId"]
    key = KNOWN["operatorKey" if "/workspaces" in case.path else "key"]
    kwargs["auth"] = lambda request: request.headers.update(Authorization=f"Bearer {key}") or request
    wrong = {place.value for place, part in case.meta.components.items() if part.mode.is_negative}
    if "body" in wrong and operation not in KNOWN["urls"]:
        WRONG_BODIES.add(case.id)
    # Every fourth of a kind is left as it is. Generated values vary despite the seed, so they must not decide which.
    SENT[kind := (operation, case.method, frozenset(wrong))] += 1
    if SENT[kind] % 4:
        _name_real_things(case, operation, wrong)
    if url := KNOWN["urls"].get(operation):
        if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
            case.body = {**case.body, "url": url}
        elif isinstance(case.body, bytes):  # sent as they are, so nothing says what they hold
            case.body = b"{"


@schemathesis.hook
def after_call(_context, case, response):
    with (FOLDER / "replies").open("a") as replies:
        print(case.operation.definition.raw["operationId"], response.status_code, file=replies)


@schemathesis.hook
def filter_failure(_context, failure, case, _response):
    """Only a body is strict. A query is read as people type it, and a golden set or a table is a file."""
    if not isinstance(failure, AcceptedNegativeData):
        return True
    return case.id in WRONG_BODIES and case.operation.definition.raw["operationId"] not in READ_FILES


def _name_real_things(case, operation, wrong):
    for name in OPAQUE:
        case.query.pop(name, None)
        case.headers.pop(name, None)
    if not wrong and (whole := KNOWN["whole"].get(operation)):
        case.path_parameters, case.query, case.body = dict(whole["path"]), {}, whole["body"] or case.body
        return
    real = {
        "path": (case.path_parameters, KNOWN["paths"] | {"id": KNOWN["ids"].get(case.path.split("/")[3])}),
        "query": (case.query, KNOWN["queries"].get(operation, {})),
        "body": (case.body, KNOWN["bodies"].get(operation, {})),
    }
    for place, (generated, values) in real.items():
        if place not in wrong and isinstance(generated, dict):
            generated.update({name: value for name, value in values.items() if name in generated})
