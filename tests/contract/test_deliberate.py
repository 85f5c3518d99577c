"""A break passes only if it is listed, and the changelog tells of it."""

import pytest

from tests.contract.deliberate import DELIBERATE, unexcused
from tests.contract.releases import RELEASES

FOUND = ["ports backup is gone", "ports restore is gone"]
CHANGELOG = "| `ports backup` is now\n`ports save` | Rename it |"


def test_a_listed_break_passes_with_its_entry_and_excuses_no_other():
    assert unexcused(FOUND, CHANGELOG, {"backup is gone": "`ports backup` is now `ports save`"}) == FOUND[1:]


@pytest.mark.parametrize("entry", ["`ports backup` is gone", ""])
def test_a_listed_break_fails_without_its_entry(entry):
    assert unexcused(FOUND, CHANGELOG, {"backup is gone": entry}) == FOUND


def test_a_release_is_checked_against_the_list_and_the_real_changelog(monkeypatch):
    with pytest.raises(AssertionError, match=FOUND[0]):
        RELEASES[0].check(FOUND[:1])
    monkeypatch.setitem(DELIBERATE, FOUND[0], "# Changelog")
    RELEASES[0].check(FOUND[:1])
