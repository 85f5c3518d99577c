"""Writes YAML that Ports reads back unchanged."""

from collections.abc import Mapping
from typing import Any

import yaml

from ports_common.validation.yaml_lines import SCALARS


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        if not data.replace("\n", "").isprintable() or any(pattern.fullmatch(data) for pattern, _ in SCALARS):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(fields: Mapping[str, Any]) -> str:
    return yaml.dump(dict(fields), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
