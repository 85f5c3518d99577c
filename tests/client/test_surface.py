"""What is generated from `openapi.json`, and the client's agreement with the API."""

import inspect
import json
import runpy
import tomllib

import pytest

import ports_client
from ports_client import Ports, Token, models
from tests.contract.client_models import LONGER_FORMS, generated_files
from tests.contract.releases import OPENAPI, ROOT


@pytest.fixture
def document():
    return json.loads(OPENAPI.read_text("utf-8"))


def test_the_generated_files_are_current(document):
    stale = [file.name for file, text in generated_files(document).items() if file.read_text("utf-8") != text]
    assert not stale, "run make openapi"


def test_each_model_has_the_fields_that_the_api_gives_it(document):
    schemas = document["components"]["schemas"]
    for name in models.__all__:
        fields = getattr(ports_client, name).model_fields.values()
        assert {field.alias for field in fields} == set(schemas[LONGER_FORMS.get(name, name)]["properties"])


def test_a_new_field_of_a_request_and_a_new_shape_in_a_reply_are_generated(document, tmp_path):
    schemas = document["components"]["schemas"]
    schemas["Lane"] = {"type": "object", "properties": {"laneName": {"type": "string"}}}
    schemas["NewRun"]["properties"]["laneName"] = {"type": "string"}
    schemas["Token"]["properties"]["lane"] = {"anyOf": [{"$ref": "#/components/schemas/Lane"}, {"type": "null"}]}
    names = {}
    for file, text in generated_files(document).items():
        (tmp_path / file.name).write_text(text, "utf-8")
        names |= runpy.run_path(tmp_path / file.name)
    assert names["NewRunOptions"].__annotations__["lane_name"] == str | None
    assert "Lane" in names["__all__"]
    older = {"token": "t", "expiresAt": "2026-03-01T12:00:00Z"}
    assert names["Token"].model_validate(older | {"lane": {"laneName": "fast"}}).lane.lane_name == "fast"
    assert names["Token"].model_validate(older).lane is None


def test_generated_options_are_parameters_and_a_misspelled_one_is_refused():
    with Ports("http://127.0.0.1", "eli_sk_x") as ports:
        assert {"agent", "wait", "thread_id"} <= inspect.signature(ports.create_run).parameters.keys()
        with pytest.raises(TypeError, match=r"list_runs.*'agnet'"):
            ports.list_runs(agnet="helper")


def test_a_printed_reply_shows_no_secret():
    token = Token(token="eli_et_x", expires_at="2026-03-01T12:00:00Z")
    assert "expires_at" in repr(token) and token.token not in f"{token} {token!r}"


def test_both_distributions_have_one_version_and_ports_has_what_its_copy_of_the_client_needs():
    ports, client = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (ROOT, ROOT / "libs/client")
    )
    assert (client["version"], client["requires-python"]) == (ports["version"], ports["requires-python"])
    assert set(client["dependencies"]) <= set(ports["dependencies"])
    # A registry would answer that name with a stranger's package.
    assert not [each for each in ports["dependencies"] if each.startswith(client["name"])]
