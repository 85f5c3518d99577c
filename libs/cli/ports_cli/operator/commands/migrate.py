"""`ports migrate`"""

import asyncio
import os

from ports_cli.operator.operating import running_stack
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import print_result
from ports_common.database import schema

app = new_app()


@app.command()
def migrate(as_json: AsJson = False) -> None:
    """Apply the migrations that the database lacks. Safe to repeat, and to run from several places at once.

    It connects with PORTS_MIGRATION_DATABASE_URL, which names the role ports_owner, or else with PORTS_DATABASE_URL.
    """
    url = os.environ.get("PORTS_MIGRATION_DATABASE_URL") or os.environ.get("PORTS_DATABASE_URL")
    if not url:
        stack = running_stack()
        url = stack.migration_database_url or stack.database_url
    applied = asyncio.run(schema.migrate(url))
    done = "\n".join(f"Applied {name}" for name in applied)
    print_result({"applied": applied}, as_json, done or "The schema is up to date.")
