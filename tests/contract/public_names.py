"""The names, outside REST and gRPC, that users' programs spell out: commands, settings, Python and tools.

Each thing maps to its parts (flags, parameters or fields), and each part to whether a caller must give it.
"""

import inspect
from dataclasses import is_dataclass
from enum import Enum
from typing import get_args

import typer
from pydantic import BaseModel

import ports_client
import ports_tools
from ports_admission.settings import AdmissionSettings
from ports_cli.main import NAMES, app
from ports_common.base.errors import Code
from ports_gateway.settings import GatewaySettings
from ports_mcp.settings import McpSettings
from ports_streamer.settings import StreamerSettings
from ports_tools.background import DeclaredTask
from ports_tools.registry import build_registry
from ports_worker.settings import WorkerSettings

SETTINGS = (AdmissionSettings, GatewaySettings, McpSettings, StreamerSettings, WorkerSettings)
NOT_PUBLIC = {"model_config", "database", "secrets", "egress"}


def public_names():
    root = typer.main.get_command(app)
    names = {"error codes": dict.fromkeys(get_args(Code), False)}
    for name in NAMES:
        names |= _of_command(f"ports {name}", root.get_command(None, name))
    for settings in SETTINGS:
        names[settings.__name__] = {name: field.is_required() for name, field in settings.model_fields.items()}
    for package in (ports_client, ports_tools):
        for name in package.__all__:
            names |= _of_export(f"{package.__name__}.{name}", getattr(package, name))
    names["a task's enqueue()"] = _parameters(DeclaredTask.enqueue)
    for name, tool in build_registry([]).tools.items():
        schema = tool.input_schema
        names[f"tool {name}"] = {field: field in schema.get("required", ()) for field in schema["properties"]}
    return names


def breaks(released, present):
    for thing, parts in released.items():
        if thing not in present:
            yield f"{thing} is gone"
            continue
        yield from (f"{thing} has lost {part}" for part in parts if part not in present[thing])
        yield from (
            f"{thing} now needs {part}" for part, needed in present[thing].items() if needed > parts.get(part, 0)
        )


def _of_command(path, command):
    options = [param for param in command.params if param.param_type_name == "option"]
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    parts = {flag: option.required for option in options for flag in (*option.opts, *option.secondary_opts)}
    names = {path: parts | {f"argument {place}": each.required for place, each in enumerate(arguments, 1)}}
    for name, subcommand in getattr(command, "commands", {}).items():
        names |= _of_command(f"{path} {name}", subcommand)
    return names


def _of_export(path, export):
    if not inspect.isclass(export):
        return {path: _parameters(export) if inspect.isfunction(export) else {}}
    if issubclass(export, Enum):
        return {path: dict.fromkeys(export.__members__, False)}
    own = [base for base in export.__mro__ if base.__module__.startswith("ports_")]
    members = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    members = sorted(name for name in members - NOT_PUBLIC if not name.startswith("_"))
    names = {path: dict.fromkeys(members, False)}
    made_by_ports = issubclass(export, BaseModel) or is_dataclass(export)
    for name in members if made_by_ports else (*members, "__init__"):
        method = getattr(export, name, None)
        if inspect.isfunction(method := getattr(method, "_describe", method)):  # a client's operation wraps one
            names[f"{path}.{name}()"] = _parameters(method)
    return names


def _parameters(function):
    parts = {}
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) and each.name != "self":
            parts[each.name] = each.default is each.empty
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                parts[f"{each.name} at place {place}"] = False
    return parts
