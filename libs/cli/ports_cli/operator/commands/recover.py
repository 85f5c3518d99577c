"""`ports recover`"""

import asyncio

from ports_cli.operator.backup.owner import owner_session, owner_url
from ports_cli.operator.store import recovery
from ports_cli.options import AsJson, new_app
from ports_cli.output.terminal import counted, print_result
from ports_common.database import schema

app = new_app()


@app.command()
def recover(as_json: AsJson = False) -> None:
    """Make a database safe that was put back to an earlier time by any means but `ports restore`.

    Run it before any worker starts. The runs that were active may have gone further than the database knows, so each
    of their later calls with side effects will wait for a person. It also applies any missing migrations.
    """
    in_doubt = asyncio.run(_recover(owner_url()))
    print_result({"runsInDoubt": in_doubt}, as_json, describe(in_doubt))


def describe(in_doubt: int) -> str:
    return f"Put {counted(in_doubt, 'active run')} in doubt: their calls with side effects will wait for a person."


async def _recover(url: str) -> int:
    await schema.migrate(url)
    async with owner_session(url) as session:
        return await recovery.put_in_doubt(session)
