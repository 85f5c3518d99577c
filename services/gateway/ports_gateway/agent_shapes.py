"""Agents and their versions as the REST API takes and shows them."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from ports_common.agents.config import AgentConfig, Area
from ports_common.base.shapes import InputShape, RunCap, Shape
from ports_common.runs.requests import Version


class AgentDetails(InputShape):
    """What an agent has outside its versions. An omitted field stays as it is."""

    name: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    description: Annotated[str, Field(max_length=5000)] | None = None
    capability_lock: Annotated[tuple[Area, ...], Field(max_length=50)] | None = None
    """The areas that any version may reach, in runs already under way too. Null is no lock."""
    max_active_runs: RunCap | None = None
    """Null is no cap beyond the workspace's."""
    max_active_runs_per_subject: RunCap | None = None


class AgentChanges(AgentDetails):
    current_version: Version | None = None
    """Promotes or rolls back."""


class AgentDefinition(AgentDetails):
    config: AgentConfig
    activate: bool = True
    """False stages the version without making it current."""


class Agent(Shape):
    slug: str
    name: str
    description: str
    capability_lock: list[str] | None
    max_active_runs: int | None
    max_active_runs_per_subject: int | None
    current_version: int | None
    """Null while every version is staged."""
    latest_version: int
    version: int
    """The version that `config` belongs to: the one just saved, else the current one, else the latest."""
    config_hash: str
    config: AgentConfig | None
    """Null in lists, and for end-user tokens."""
    created_at: datetime
    updated_at: datetime
    archived_at: datetime | None


class AgentVersion(Shape):
    version: int
    config_hash: str
    config: AgentConfig
    current: bool
    created_by: str
    created_at: datetime
