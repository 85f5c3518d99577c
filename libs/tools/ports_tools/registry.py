"""The one registry that the worker, the mcp service and the gateway share: built-in tools, and what plugins add."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType

from ports_common.agents.config import Area
from ports_common.base.errors import StartupError
from ports_tools import knowledge, memory, waits
from ports_tools.background import DeclaredTask
from ports_tools.declared import DeclaredTool
from ports_tools.waits import WaitTool

ENTRY_POINT_GROUP = "ports.plugins"
# The mcp service defines this tool, because it calls a model. No agent has it.
QUERY_TOOL = "eli_query"


@dataclass(frozen=True)
class Registry:
    tools: Mapping[str, DeclaredTool]
    # By queue.
    tasks: Mapping[str, DeclaredTask]

    @cached_property
    def for_runs(self) -> Mapping[str, DeclaredTool | WaitTool]:
        """With the tools that only wait, and so mean nothing outside a run."""
        return {**self.tools, **waits.TOOLS}


@cache
def load_registry() -> Registry:
    """Raises StartupError for a plugin that cannot be loaded or takes a name that is in use."""
    return build_registry(entry_points(group=ENTRY_POINT_GROUP))


def build_registry(plugins: Iterable[EntryPoint]) -> Registry:
    tools = {tool.name: tool for tool in (*knowledge.TOOLS, *memory.TOOLS)}
    owners = dict.fromkeys((*tools, *waits.TOOLS, QUERY_TOOL), "Ports")
    tasks: dict[str, DeclaredTask] = {}
    for plugin in sorted(plugins, key=lambda plugin: plugin.name):
        owner = f"the plugin {plugin.name}"
        for declared in _declarations(plugin):
            if isinstance(declared, DeclaredTask):
                queue = f"{plugin.name}.{declared.name}"
                if tasks.setdefault(queue, declared) is not declared or declared.queue not in (None, queue):
                    raise StartupError(f"{owner} declares the task {declared.name}, which is already declared")
                declared.queue = queue
            elif tools.get(declared.name) is not declared:  # a plugin may import another's tool in order to call it
                if declared.name in owners:
                    raise StartupError(f"{owner} and {owners[declared.name]} both have a tool named {declared.name}")
                if declared.area is Area.EXTERNAL:
                    raise StartupError(f"{owner} puts {declared.name} in the area external, which is for MCP servers")
                tools[declared.name], owners[declared.name] = declared, owner
    return Registry(tools, tasks)


def _declarations(plugin: EntryPoint) -> list[DeclaredTool | DeclaredTask]:
    try:
        module = plugin.load()
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise StartupError(f"cannot load the plugin {plugin.name} from {plugin.value}: {cause}") from error
    members = vars(module).values() if isinstance(module, ModuleType) else ()
    if found := [member for member in members if isinstance(member, DeclaredTool | DeclaredTask)]:
        return found
    raise StartupError(
        f"the plugin {plugin.name} must name a module with a tool or a task, which {plugin.value} is not"
    )
