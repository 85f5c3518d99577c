"""One workspace sends 40 documents of 30 MB at once, as forms and as JSON. The quiet one uploads a document too."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp

from benchmarks.neighbours.scene import Scene
from tests.support.cluster import Tenant

UPLOADS = 40
MEGABYTES = 30
MEGABYTE = b"word " * 200_000
# Each is a media type, and what stands before and after the text.
FORM = (
    "multipart/form-data; boundary=edge",
    b'--edge\r\nContent-Disposition: form-data; name="file"; filename="big.txt"\r\n\r\n',
    b"\r\n--edge--\r\n",
)
JSON = ("application/json", b'{"path": "big.txt", "format": "text", "text": "', b'"}')


async def upload(tenant: Tenant, megabytes: int, wrapping: tuple[str, bytes, bytes]) -> int:
    media_type, start, end = wrapping

    async def body() -> AsyncIterator[bytes]:
        for piece in (start, *[MEGABYTE] * megabytes, end):
            yield piece

    headers = {
        "Authorization": f"Bearer {tenant.key}",
        "Content-Type": media_type,
        "Content-Length": str(len(start) + megabytes * len(MEGABYTE) + len(end)),
    }
    url = f"{tenant.cluster.url}/api/v1/documents"
    async with aiohttp.request("POST", url, data=body(), headers=headers) as response:
        return response.status


async def flood(scene: Scene) -> None:
    await scene.start()
    noisy = await scene.tenant()
    async with scene.beside():
        uploads = asyncio.gather(*(upload(noisy, MEGABYTES, wrapping) for wrapping in [FORM, JSON] * (UPLOADS // 2)))
        await asyncio.sleep(1)
        neighbours = await upload(scene.quiet.tenant, 1, FORM)
        statuses = await uploads
    # Their text is longer than a document's may be, so one that has been read and parsed gets 413.
    scene.expect("uploads read", statuses.count(413), at_least=1)
    scene.expect("neither read nor told to wait", UPLOADS - statuses.count(413) - statuses.count(429), at_most=0)
    scene.expect("neighbour's uploads served", neighbours == 201, at_least=1)
    scene.expect_memory("gateway", under_mb=500)
