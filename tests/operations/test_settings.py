"""Settings as operators type them."""

import pytest

from ports_common.base.errors import StartupError
from ports_common.base.settings import OutboundSettings, ServiceSettings


def test_the_log_level_may_be_in_any_letter_case(monkeypatch):
    monkeypatch.setenv("PORTS_DATABASE_URL", "postgresql://")
    monkeypatch.setenv("PORTS_LOG_LEVEL", "debug")
    assert ServiceSettings.load().log_level == "DEBUG"


@pytest.mark.parametrize("variable", ["PORTS_SECRET_KEY", "PORTS_PREVIOUS_SECRET_KEYS"])
def test_a_short_secret_key_is_refused_without_being_shown(monkeypatch, variable):
    monkeypatch.setenv(variable, "hunter2")
    with pytest.raises(StartupError, match=f"{variable}: needs at least 32 characters") as raised:
        OutboundSettings.load()
    assert "hunter2" not in str(raised.value)
