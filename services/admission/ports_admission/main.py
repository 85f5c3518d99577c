"""Runs the admission service."""

from functools import partial

from ports_admission import scheduler
from ports_admission.claims import Claims
from ports_admission.eval_runner import EvalRunner
from ports_admission.retention import SWEEP_SECONDS, apply_retention
from ports_admission.servicer import AdmissionServicer
from ports_admission.settings import AdmissionSettings
from ports_admission.waits import EXPIRY_SWEEP_SECONDS, expire_waits
from ports_common.service.bus import Bus
from ports_common.service.lifecycle import Service, in_background, repeat, run_service
from ports_common.service.rpc import grpc_server
from ports_protos.v1.admission_pb2_grpc import add_AdmissionServicer_to_server


def main() -> None:
    run_service("admission", AdmissionSettings.load(), _serve)


async def _serve(service: Service, settings: AdmissionSettings) -> None:
    async with Bus.open(settings, service.name) as bus:
        eval_runner = EvalRunner(service.database, bus, settings)
        claims = Claims(service.database, bus, service.stopping)
        servicer = AdmissionServicer(service.database, bus, settings, eval_runner, claims)
        register = partial(add_AdmissionServicer_to_server, servicer)
        async with (
            grpc_server(service, settings, "ports.v1.Admission", register),
            in_background(
                repeat(partial(expire_waits, service.database, bus), EXPIRY_SWEEP_SECONDS),
                repeat(partial(apply_retention, service.database), SWEEP_SECONDS),
                repeat(scheduler.Scheduler(service.database, bus, settings).sweep, scheduler.SWEEP_SECONDS),
                eval_runner.run(),
            ),
        ):
            await service.stopping.wait()
