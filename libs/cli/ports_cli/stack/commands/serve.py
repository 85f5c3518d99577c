"""`ports serve`"""

from importlib import import_module
from typing import Literal

from ports_cli.options import new_app

app = new_app()


@app.command()
def serve(service: Literal["gateway", "admission", "streamer", "worker", "mcp"]) -> None:
    """Run one service until SIGTERM or SIGINT, configured by PORTS_* variables."""
    import_module(f"ports_{service}.main").main()
