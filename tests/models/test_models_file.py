"""Reading the models file as people write it."""

from decimal import Decimal

import pytest

from ports_common.base.errors import StartupError
from ports_common.base.settings import ModelSettings
from ports_models.models_file import read_slots

CLEAN = """\
default:
  model: openai/my-model
  apiBase: http://127.0.0.1:8000/v1
  inputUsdPerMTok: 0.1
  outputUsdPerMTok: 4.0
  contextTokens: 128000
  driver: openai-compatible
  fallbacks: [spare]
spare:
  model: extractive
"""


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "models.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_slots(ModelSettings(models_file=path, **settings))

    return read


def test_the_default_slot_comes_from_the_file_the_variable_or_is_extractive(read):
    assert read_slots(ModelSettings())["default"].extractive
    assert read_slots(ModelSettings(model="openai/a"))["default"].model == "openai/a"
    assert read("fast: openai/b")["default"].extractive
    assert {name: slot.model for name, slot in read("fast: openai/b", model="openai/a").items()} == {
        "fast": "openai/b",
        "default": "openai/a",
    }
    with pytest.raises(StartupError, match="both set the slot default"):
        read(CLEAN, model="openai/a")


def test_a_price_is_the_decimal_that_was_typed(read):
    assert read(CLEAN)["default"].input_usd_per_m_tok == Decimal("0.1")


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# My models\n---\n\n" + CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("apiBase", "api_base").replace("inputUsdPerMTok", "input-usd-per-mtok"),
        CLEAN.replace("model:", "Model:").replace("openai-compatible", "OpenAI-Compatible"),
        CLEAN.replace("0.1\n", "1e-1\n").replace("4.0", '"4"').replace("128000", "128_000"),
        CLEAN.replace("/v1", "/v1/"),
        CLEAN.replace("/v1", "/v1/chat/completions"),
        CLEAN.replace("[spare]", "spare"),
        CLEAN.replace("spare:\n  model: extractive", "  temperature:\nspare: extractive"),
        CLEAN.replace("  model: openai/my-model", "  <<: {model: openai/my-model, contextTokens: 5}"),
    ],
    ids=range(12),
)
def test_other_spellings_give_the_same_slots(read, typed):
    assert read(typed) == read(CLEAN)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "expected slots"),
        ("- model: a", "expected slots"),
        ("model: openai/a", "model is a field"),
        ("default:\n\tmodel: a", "line 2: indent with spaces"),
        ("default:\n  model: a\n   driver: b", "line 3"),
        ("default:\n  model: a\ndefault:\n  model: b", "line 3: default is given twice"),
        ("default: {model: a, api_base: x, apiBase: y}", "apiBase is given twice"),
        ("default:\n  model:\xa0a\n  driver: litellm", "line 2: this line has a no-break space"),
        ("default:", "slot default: write its fields"),
        ("Default: a", "lower case"),
        ("my slot: a", "slot 'my slot'"),
        ("default: {model: ' '}", "slot default: model"),
        ("default: {modle: a}", "modle: unknown field"),
        ("default: {model: a, driver: fast}", "slot default: driver"),
        ("default: {model: a, driver: openai-compatible}", "needs apiBase"),
        ("default: {model: a, apiBase: 'localhost:8000'}", "apiBase: write a URL"),
        ("default: {model: a, apiBase: 'http://me:hunter2@host'}", "keep credentials out"),
        ("default: {model: a, apiKey: hunter2}", "name a variable in apiKeyEnv"),
        ("default: {model: a, apiKeyEnv: sk-hunter2}", "not the key itself"),
        ("default: {model: a, inputUsdPerMTok: 1}", "needs both"),
        ("default: {model: a, inputUsdPerMTok: -1, outputUsdPerMTok: 1}", "inputUsdPerMTok"),
        (
            "default: {model: a, inputUsdPerMTok: .nan, outputUsdPerMTok: 1}",
            "should be a valid decimal",
        ),
        ("default: {model: a, inputUsdPerMTok: '1,5', outputUsdPerMTok: 1}", "inputUsdPerMTok"),
        ("default: {model: a, contextTokens: 128k}", "contextTokens"),
        ("default: {model: a, contextTokens: yes}", "contextTokens"),
        ("default:\n  model: a\n  contextTokens: 128.000", "contextTokens"),
        ("default: {model: a, contextTokens: 4000, maxOutputTokens: 4000}", "less than contextTokens"),
        ("default: {model: a, fallbacks: [other]}", "'other' is not another slot"),
        ("default: {model: a, fallbacks: [default]}", "'default' is not another slot"),
        ("default: {model: a, extraBody: {max_tokens: 9}}", "max_tokens is set by Ports"),
        ("default: &loop {model: a, extraBody: *loop}", "64 levels"),
        ("default: !!python/object:os.system {}", "line 1: tags are not supported"),
        ("default:\n  model: !!str 010", "line 2: tags are not supported"),
        ("default:\n  model: !env MODEL", "line 2: tags are not supported"),
        pytest.param("[" * 5000, "nest at most 64 levels", id="deep"),
        pytest.param("#" * 1_000_001, "at most 1,000,000 bytes", id="long"),
        (b"default: caf\xe9", "not text in UTF-8"),
    ],
)
def test_a_fault_is_named_in_one_line(read, typed, cause):
    with pytest.raises(StartupError) as raised:
        read(typed)
    message = str(raised.value)
    assert cause in message
    assert "models.yaml" in message
    assert "\n" not in message
    assert "hunter2" not in message


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(StartupError, match=r"absent\.yaml: .*No such file"):
        read_slots(ModelSettings(models_file=tmp_path / "absent.yaml"))
