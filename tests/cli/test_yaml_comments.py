"""In every YAML file, a # that would cut text short is refused, and a real comment is not."""

import pytest

from ports_cli.client.agent_file import read_agent_file
from ports_cli.errors import CommandError
from ports_common.base.errors import Refusal, StartupError
from ports_common.base.settings import ModelSettings
from ports_gateway.golden_files import read_golden_file
from ports_models.models_file import read_slots


def agent(folder, content):
    (folder / "helper.yaml").write_bytes(content.encode())
    return read_agent_file(folder / "helper.yaml").body


@pytest.mark.parametrize(
    "line",
    [
        "systemPrompt: Send outages to #support and never promise refunds.",
        "config:\n  system_prompt: Escalate #support",
        "systemPrompt: Be brief.  #support gets outages.",
        "systemPrompt: Tell callers to press # and wait.",
        "systemPrompt: #support gets outages.",
        "systemPrompt: Send outages to\n  #support and never promise refunds.",
        "systemPrompt: Send outages to\r\n  #support and never promise refunds.\r",
        "name: Agent #2",
        "description: Our #1 helper",
        "outputSchema:\n  enum:\n    - Sent to #support",
    ],
)
def test_text_that_a_hash_would_cut_short_is_refused_with_its_line(tmp_path, line):
    number = 2 + line.count(":\n")
    with pytest.raises(CommandError, match=f"line {number}: ' #' starts a comment.*put quotes"):
        agent(tmp_path, f"slug: helper\n{line}\n")


def test_real_comments_stay_comments(tmp_path):
    content = """#An agent
name: Support agent # as the console shows it
description: Knows C# and issue#4.  # two spaces
#description: An earlier one
modelSlot: cheap #fast
tools: [kb_search] #only this
requireApproval: #these
  - kb_search #always
budgets:
  maxSteps: 5 #enough
  #maxCostUsd: 1
outputSchema:
  title: "Sent to #support" #quoted
  description: Say where. # one space
systemPrompt: | #a block
  Send outages to #support
  # and press #
"""
    assert agent(tmp_path, content) == {
        "name": "Support agent",
        "description": "Knows C# and issue#4.",
        "config": {
            "modelSlot": "cheap",
            "tools": ["kb_search"],
            "requireApproval": ["kb_search"],
            "budgets": {"maxSteps": 5},
            "outputSchema": {"title": "Sent to #support", "description": "Say where."},
            "systemPrompt": "Send outages to #support\n# and press #\n",
        },
    }


@pytest.mark.parametrize(
    "expect", ["rubric: Says to press # twice", "fields:\n      note: Sent to #support", "contains: #support"]
)
def test_a_golden_set_has_the_same_rule(expect):
    with pytest.raises(Refusal, match="' #' starts a comment"):
        read_golden_file(f"- input: Hi\n  expect:\n    {expect}\n".encode(), "set.yaml")


def test_a_models_file_has_the_same_rule(tmp_path):
    path = tmp_path / "models.yaml"
    path.write_text("default:\n  model: m #mine\n  seed: #7\n  extraBody:\n    user: Team red #2\n")
    with pytest.raises(StartupError, match="line 5: ' #' starts a comment"):
        read_slots(ModelSettings(models_file=path))
