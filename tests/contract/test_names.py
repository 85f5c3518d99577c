"""What a release's manual showed, outside REST and gRPC, is still there. Each guard is also shown to fail."""

import shutil

import pytest

import ports_client
import ports_tools
from ports_cli.operator.doctor.configuration import SETTINGS
from tests.contract import public_names
from tests.contract.manual import IN_PYTHON, REACT, breaks, react_names, shown
from tests.contract.releases import RELEASES, every_release
from tests.contract.webhook_bodies import fields, webhook_bodies

FIRST = RELEASES[0]


@pytest.fixture(scope="module")
async def bodies(stack, model):
    return await webhook_bodies(stack, model)


def reported(kind, present):
    return list(breaks(FIRST.documented(kind), present))


@every_release
@pytest.mark.parametrize("kind", IN_PYTHON)
def test_no_documented_name_is_gone_and_nothing_new_is_required(release, kind):
    release.check(breaks(release.documented(kind), IN_PYTHON[kind]()))


@pytest.mark.slow
@every_release
async def test_the_react_package_keeps_its_documented_names(release):
    release.check(breaks(release.documented("react"), await react_names()))


@pytest.mark.slow
@every_release
def test_webhook_bodies_keep_their_fields(release, bodies):
    release.check(breaks(release.documented("webhooks"), bodies))


def test_losses_and_new_demands_are_reported_and_additions_are_not():
    released = {"gone": {}, "kept": {"--lost": False, "--optional": False, "--needed": True}}
    present = {"kept": {"--optional": True, "--needed": False, "--new": False, "--must": True}, "new": {"--must": True}}
    assert list(breaks(released, present)) == [
        "gone is gone",
        "kept has lost --lost",
        "kept now needs --optional",
        "kept now needs --must",
    ]


def test_only_what_the_manual_shows_is_recorded():
    parts = {"thread_id": False, "unheard_of": False, "unheard_of (of its result)": False, "unshown_but_needed": True}
    names = {"ports_client.Ports.create_run()": parts, "ports_client.Ports.unheard_of()": parts}
    assert shown("python_client", names) == {
        "ports_client.Ports.create_run()": {"thread_id": False, "unshown_but_needed": True}
    }


def test_a_variable_is_known_by_its_real_name(monkeypatch):
    monkeypatch.setattr(SETTINGS["admission"].model_fields["max_agent_steps"], "validation_alias", None)
    assert "(admission) has lost MAX_AGENT_STEPS" in reported("variables", public_names.variables())


def test_a_settings_class_may_be_renamed(monkeypatch):
    before = public_names.variables()
    monkeypatch.setitem(SETTINGS, "worker", type("Renamed", (SETTINGS["worker"],), {"__module__": __name__}))
    assert public_names.variables() == before


def test_a_lost_command_is_reported(monkeypatch):
    monkeypatch.setattr(public_names, "NAMES", [name for name in public_names.NAMES if name != "backup"])
    assert "ports backup is gone" in reported("commands", public_names.commands())


@pytest.mark.parametrize(
    ("package", "kind", "name", "is_documented"),
    [
        (ports_client, "python_client", "LiveText", True),
        (ports_client, "python_client", "ScheduleTick", False),
        (ports_tools, "tools", "ToolError", True),
        (ports_tools, "tools", "ApprovalGrant", False),
    ],
)
def test_a_lost_export_is_reported_only_if_it_was_documented(monkeypatch, package, kind, name, is_documented):
    monkeypatch.setattr(package, "__all__", [each for each in package.__all__ if each != name])
    assert (f"{package.__name__}.{name} is gone" in reported(kind, IN_PYTHON[kind]())) == is_documented


def test_what_a_result_loses_is_reported_although_no_page_names_its_class(monkeypatch):
    monkeypatch.delattr(next(base for base in ports_client.Run.__mro__ if "in_progress" in vars(base)), "in_progress")
    found = reported("python_client", public_names.python_client())
    assert "ports_client.Ports.get_run() has lost in_progress (of its result)" in found


@pytest.mark.slow
async def test_a_lost_react_export_prop_method_and_style_are_reported(tmp_path):
    package = shutil.copytree(REACT, tmp_path / "react", ignore=shutil.ignore_patterns("node_modules", "console"))
    (package / "node_modules").symlink_to(REACT / "node_modules")
    renamed = ("EliAgents", "showCancel", "cancelRun", "--eli-accent")
    for file in (*package.glob("src/**/*.ts*"), package / "styles.css"):
        text = file.read_text("utf-8")
        for name in renamed:
            text = text.replace(name, f"{name}2")
        file.write_text(text, "utf-8")
    assert set(reported("react", await react_names(package))) >= {
        "@eli-ai/react/agents EliAgents is gone",
        "@eli-ai/react/agents EliRunDetail has lost showCancel (in argument 1)",
        "@eli-ai/react/agents createAgentsClient().cancelRun is gone",
        "@eli-ai/react/styles.css has lost --eli-accent",
    }


def test_a_webhook_field_that_is_lost_or_changes_its_type_is_reported():
    body = {"type": "run.ended", "data": {"run": {"costUsd": "0.01", "citations": [{"ref": 1}]}}}
    found = reported("webhooks", {"run.ended": dict.fromkeys(fields(body), False)})
    assert set(found) >= {
        "schedule.refused is gone",
        "run.ended has lost (data.run.costUsd as number)",
        "run.ended has lost (data.run.citations[].quote)",
    }
    assert not [line for line in found if "citations[].ref" in line]
