"""The names, outside REST and gRPC, that this source tree offers to programs. manual.py picks the promised ones.

Each thing maps to its parts (flags, variables, parameters or fields), and each part to whether a caller must give it.
What stands in brackets is a remark, and no word of the name.
"""

import inspect
import re
from dataclasses import is_dataclass
from enum import Enum
from typing import get_args

import typer
from pydantic import BaseModel

import ports_client
import ports_tools
from ports_cli.main import NAMES, app
from ports_cli.operator.doctor.configuration import SETTINGS
from ports_common.base.errors import Code
from ports_tools.background import DeclaredTask
from ports_tools.registry import build_registry
from tests.contract.releases import ROOT


def commands():
    root, names = typer.main.get_command(app), {}
    for name in NAMES:
        names |= _of_command(f"ports {name}", root.get_command(None, name))
    return names


def variables():
    names = {f"({service})": _variables(settings) for service, settings in SETTINGS.items()}
    for reader in ("cli", "client"):
        source = "".join(file.read_text("utf-8") for file in sorted((ROOT / "libs" / reader).glob("ports_*/**/*.py")))
        names[f"({reader})"] = dict.fromkeys(re.findall(r'(?:environ\.get\(|envvar=)"(\w+)"', source), False)
    return names


def error_codes():
    return {"(error codes)": dict.fromkeys(get_args(Code), False)}


def python_client():
    return _of_package(ports_client)


def tools():
    names = _of_package(ports_tools) | {"(a task's) enqueue()": _of_function(DeclaredTask.enqueue)}
    for name, tool in build_registry([]).for_runs.items():
        schema = tool.input_schema
        names[name] = {field: field in schema.get("required", ()) for field in schema["properties"]}
    return names


def _of_command(path, command):
    options = [param for param in command.params if param.param_type_name == "option"]
    arguments = [param for param in command.params if param.param_type_name == "argument"]
    parts = {flag: option.required for option in options for flag in (*option.opts, *option.secondary_opts)}
    names = {path: parts | {f"(argument {place})": each.required for place, each in enumerate(arguments, 1)}}
    for name, subcommand in getattr(command, "commands", {}).items():
        names |= _of_command(f"{path} {name}", subcommand)
    return names


def _variables(settings):
    parts = {}
    for name, field in settings.model_fields.items():
        alias = field.validation_alias or settings.model_config["env_prefix"] + name
        parts |= {each.upper(): field.is_required() for each in getattr(alias, "choices", [alias])}
    return parts


def _of_package(package):
    names = {}
    for name in package.__all__:
        path, export = f"{package.__name__}.{name}", getattr(package, name)
        if not inspect.isclass(export):
            names[path] = _of_function(export) if inspect.isfunction(export) else {}
            continue
        names[path] = dict.fromkeys(members := _members(export), False)
        made_by_ports = issubclass(export, BaseModel | Enum) or is_dataclass(export)
        for member in members if made_by_ports else (*members, "__init__"):
            method = getattr(export, member, None)
            if inspect.isfunction(method := getattr(method, "_describe", method)):  # a client's operation wraps one
                names[f"{path}.{member}()".replace(".__init__", "")] = _of_function(method)
    return names


def _members(cls):
    if issubclass(cls, Enum):
        return list(cls.__members__)
    own = [base for base in cls.__mro__ if base.__module__.startswith("ports_")]
    members = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    return sorted(name for name in members if not name.startswith("_"))


def _of_function(function):
    """A result's fields count here, since a program reads them without naming their class."""
    signature, parts = inspect.signature(function), {}
    for place, each in enumerate(signature.parameters.values()):
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) and each.name != "self":
            parts[each.name] = each.default is each.empty
            if each.kind is each.POSITIONAL_OR_KEYWORD:
                parts[f"{each.name} (at place {place})"] = False
    return parts | {f"{name} (of its result)": False for name in _fields(signature.return_annotation)}


def _fields(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        items = annotation.model_fields.get("items")  # a page, which the caller never sees
        return _fields(items.annotation) if items else _members(annotation)
    return [name for argument in get_args(annotation) for name in _fields(argument)]
