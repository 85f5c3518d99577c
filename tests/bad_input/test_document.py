"""What every operation in the OpenAPI document keeps to."""

import pytest

from tests.support.runs import ok


@pytest.fixture(scope="module")
async def document(stack):
    return ok(await stack.client(None).get(f"{stack.url}/openapi.json"))


def operations(document):
    return [operation for methods in document["paths"].values() for operation in methods.values()]


def parts(value, document):
    """Every object in `value`, and in what it refers to."""
    if isinstance(value, dict):
        yield value
        if reference := value.get("$ref"):
            _, _, section, name = reference.split("/")
            yield from parts(document["components"][section][name], document)
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(child, document)


def test_a_reply_may_gain_fields_and_values(document):
    for operation in operations(document):
        for part in parts(operation["responses"], document):
            assert "enum" not in part, operation["operationId"]
            assert part.get("additionalProperties") is not False, operation["operationId"]


def test_every_list_takes_limit_and_cursor(document):
    lists = [each for each in operations(document) if "Page'" in str(each["responses"])]
    assert len(lists) > 20
    for operation in lists:
        assert {"limit", "cursor"} <= {each["name"] for each in operation["parameters"]}, operation["operationId"]


def test_every_operation_is_described_and_names_each_scope_that_will_do(document):
    assert all(operation["description"] for operation in operations(document))
    scopes = document["paths"]["/api/v1/runs/{id}/approve"]["post"]["security"]
    assert scopes == [{"key": ["agents:run"]}, {"key": ["approvals:decide"]}]
