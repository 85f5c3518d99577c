"""The backup file: a ZIP of `manifest.json` and, for each table, its rows in the text format of Postgres's COPY."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict

from ports_common.base.shapes import Shape

MANIFEST = "manifest.json"


class SavedTable(Shape):
    columns: list[str]
    rows: int


class Manifest(Shape):
    model_config = ConfigDict(extra="ignore")

    format: Literal[1]
    ports_version: str
    created_at: datetime
    migrations: list[str]
    workspaces: int
    tables: dict[str, SavedTable]
    sequences: dict[str, int]

    @property
    def rows(self) -> int:
        return sum(table.rows for table in self.tables.values())


def member_of(table: str) -> str:
    return f"tables/{table}.tsv"
