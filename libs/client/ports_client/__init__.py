"""The Python client of Ports, blocking and async. It speaks HTTP only.

The names here are its public ones. The modules that they come from may change.
"""

from ports_client.agents import Agent, AgentVersion
from ports_client.clients import AsyncPorts, Ports
from ports_client.errors import PortsError
from ports_client.evals import (
    Check,
    Eval,
    EvalCase,
    EvalResult,
    EvalVersion,
    FeedbackEntry,
    FeedbackSum,
    GoldenCase,
    GoldenSet,
)
from ports_client.frames import (
    DeltaFrame,
    ErrorFrame,
    FinalFrame,
    Frame,
    LiveText,
    ModelCallFrame,
    StepFrame,
    SuspendedFrame,
    ToolCall,
    ToolCallFrame,
)
from ports_client.knowledge import Document, Entity, Imported, Passage, Relation
from ports_client.mcp_servers import McpServer
from ports_client.runs import Approval, Budgets, Feedback, PendingApproval, Run, Step
from ports_client.schedules import Retrying, Schedule, ScheduleTick
from ports_client.shapes import Citation, RepeatedCall, RunEffect, RunError
from ports_client.webhooks import Delivery, DeliveryAttempt, Webhook
from ports_client.workspace import ApiKey, CreatedApiKey, EndUserToken, MonthSpend, Usage

__all__ = [
    "Agent",
    "AgentVersion",
    "ApiKey",
    "Approval",
    "AsyncPorts",
    "Budgets",
    "Check",
    "Citation",
    "CreatedApiKey",
    "Delivery",
    "DeliveryAttempt",
    "DeltaFrame",
    "Document",
    "EndUserToken",
    "Entity",
    "ErrorFrame",
    "Eval",
    "EvalCase",
    "EvalResult",
    "EvalVersion",
    "Feedback",
    "FeedbackEntry",
    "FeedbackSum",
    "FinalFrame",
    "Frame",
    "GoldenCase",
    "GoldenSet",
    "Imported",
    "LiveText",
    "McpServer",
    "ModelCallFrame",
    "MonthSpend",
    "Passage",
    "PendingApproval",
    "Ports",
    "PortsError",
    "Relation",
    "RepeatedCall",
    "Retrying",
    "Run",
    "RunEffect",
    "RunError",
    "Schedule",
    "ScheduleTick",
    "Step",
    "StepFrame",
    "SuspendedFrame",
    "ToolCall",
    "ToolCallFrame",
    "Usage",
    "Webhook",
]
