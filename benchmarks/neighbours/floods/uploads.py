"""One workspace sends 40 documents of 30 MB at once. The quiet one uploads a document too."""

import asyncio
from collections.abc import AsyncIterator

import aiohttp

from benchmarks.neighbours.scene import Scene
from tests.support.cluster import Tenant

UPLOADS = 40
MEGABYTES = 30
MEGABYTE = b"word " * 200_000
FORM_START = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="big.txt"\r\n\r\n'
FORM_END = b"\r\n--edge--\r\n"


async def upload(tenant: Tenant, megabytes: int) -> int:
    async def form() -> AsyncIterator[bytes]:
        for piece in (FORM_START, *[MEGABYTE] * megabytes, FORM_END):
            yield piece

    headers = {
        "Authorization": f"Bearer {tenant.key}",
        "Content-Type": "multipart/form-data; boundary=edge",
        "Content-Length": str(len(FORM_START) + megabytes * len(MEGABYTE) + len(FORM_END)),
    }
    url = f"{tenant.cluster.url}/api/v1/documents"
    async with aiohttp.request("POST", url, data=form(), headers=headers) as response:
        return response.status


async def flood(scene: Scene) -> None:
    await scene.start()
    noisy = await scene.tenant()
    async with scene.beside():
        uploads = asyncio.gather(*(upload(noisy, MEGABYTES) for _ in range(UPLOADS)))
        await asyncio.sleep(1)
        neighbours = await upload(scene.quiet.tenant, 1)
        statuses = await uploads
    print(statuses)
    scene.expect("the neighbour's upload's status", neighbours, at_most=201)
    scene.expect_memory("gateway", under_mb=500)
