"""Runs the streamer."""

from functools import partial

from ports_common.service.bus import Bus
from ports_common.service.lifecycle import Service, in_background, repeat, run_service
from ports_common.service.rpc import grpc_server
from ports_protos.v1.streamer_pb2_grpc import add_StreamerServicer_to_server
from ports_streamer.queue_gauges import MEASURE_EVERY_SECONDS, QueueGauges
from ports_streamer.servicer import StreamerServicer
from ports_streamer.settings import StreamerSettings
from ports_streamer.tails import Tails


def main() -> None:
    run_service("streamer", StreamerSettings.load(), _serve, read_only=True)


async def _serve(service: Service, settings: StreamerSettings) -> None:
    async with Bus.open(settings, service.name) as bus:
        tails = Tails(service.database, bus)
        register = partial(add_StreamerServicer_to_server, StreamerServicer(service.database, tails, settings))
        async with (
            tails.hearing_statuses(),
            grpc_server(service, settings, "ports.v1.Streamer", register),
            in_background(repeat(QueueGauges(service.database).measure, MEASURE_EVERY_SECONDS)),
        ):
            await service.stopping.wait()
            tails.close()  # readers resume on another replica
