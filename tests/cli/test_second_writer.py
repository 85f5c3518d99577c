"""A command that reads and then writes, while somebody else writes."""

import pytest

from ports_cli.client.commands import agents


@pytest.mark.parametrize("exists", [True, False])
async def test_apply_saves_nothing_over_a_change_that_it_did_not_show(ports, api, tmp_path, monkeypatch, exists):
    if exists:
        await api.agent()
    find = agents._find

    def find_and_be_overtaken(client, slug):
        found = find(client, slug)
        client.put_agent(slug, {"systemPrompt": "Theirs."})
        return found

    monkeypatch.setattr(agents, "_find", find_and_be_overtaken)
    (file := tmp_path / "helper.yaml").write_text("systemPrompt: Mine.\n")
    assert "changed meanwhile" in (await ports("agents", "apply", file, code=1)).cause
    assert "Theirs." in (await ports("agents", "show", "helper")).out
