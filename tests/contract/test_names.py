"""Commands, flags, settings, Python names and tools' arguments stay as every release had them."""

from tests.contract.public_names import breaks, public_names
from tests.contract.releases import every_release


@every_release
def test_no_name_of_a_release_is_gone_and_nothing_new_is_required(release):
    assert list(breaks(release.json("names.json"), public_names())) == [], release.advice


def test_losses_and_new_demands_are_reported_and_additions_are_not():
    released = {"gone": {}, "kept": {"--lost": False, "--optional": False, "--needed": True}}
    present = {"kept": {"--optional": True, "--needed": False, "--new": False, "--must": True}, "new": {"--must": True}}
    assert list(breaks(released, present)) == [
        "gone is gone",
        "kept has lost --lost",
        "kept now needs --optional",
        "kept now needs --must",
    ]


def test_each_kind_of_name_is_found():
    names = public_names()
    assert names["ports up"]["--data-dir"] is False
    assert names["ports workspace create"]["argument 1"] is True
    assert names["WorkerSettings"]["lease_seconds"] is False
    assert names["ports_client.Ports.create_run()"]["agent"] is True
    assert "pending_approval" in names["ports_client.Run"]
    assert "idempotency_key" in names["ports_tools.ToolContext"]
    assert names["tool kb_search"]["query"] is True
