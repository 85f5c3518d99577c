"""Says why a watched run is silent while its model is down, which its stream has no frame for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ports_cli.output.safe_text import one_line
from ports_cli.output.terminal import note
from ports_client import Ports, PortsError, Run

LOOK_SECONDS = 3.0


def model_failure(run: Run) -> str | None:
    """Why the run is about to call its model again, if it is."""
    if run.steps and (last := run.steps[-1]).kind == "retry" and last.name == "model_call":
        return one_line(last.output["message"])
    return None


@contextmanager
def noting_outages(ports: Ports, run_id: str) -> Iterator[None]:
    ended = threading.Event()
    threading.Thread(target=_keep_looking, args=(ports, run_id, ended), daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _keep_looking(ports: Ports, run_id: str, ended: threading.Event) -> None:
    steps_read, noted = 0, None
    while not ended.wait(LOOK_SECONDS):
        # The stream meets the same error, and reports it. A RuntimeError is the client, closed in mid-request.
        with suppress(PortsError, RuntimeError):
            run = ports.get_run(run_id, steps=False)
            if run.status != "queued" or run.step_count == steps_read:  # a run spends an outage in the queue
                continue
            steps_read = run.step_count
            if (failure := model_failure(ports.get_run(run_id))) not in (None, noted) and not ended.is_set():
                note((f"The model did not answer, and the run will keep trying. {failure}", "yellow"))
                noted = failure
