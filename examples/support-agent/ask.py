"""Asks the support agent as a customer, lets you decide its refunds, and prints the cited answer."""

import sys
import textwrap

from ports_client import ErrorFrame, FinalFrame, Ports, PortsError, SuspendedFrame, ToolCallFrame

# Your own ids, from your own sign-in.
CUSTOMER = "customer-17"
REVIEWER = "support-desk"


def ask(ports: Ports, question: str) -> None:
    run = ports.create_run("support", question, subject=CUSTOMER)
    for frame in ports.stream_run(run.id, follow=True):
        match frame:
            case ToolCallFrame():
                print(f"{frame.name} {frame.input}: {frame.status}")
            case SuspendedFrame():
                review(ports, run.id, frame)
            case FinalFrame():
                print(f"\n{frame.answer}\n")
                for citation in frame.citations:
                    print(f"[{citation.ref}] {citation.title}: {textwrap.shorten(citation.quote, 100)}")
            case ErrorFrame():
                sys.exit(f"The run ended {frame.status}: {frame.message}")


def review(ports: Ports, run_id: str, approval: SuspendedFrame) -> None:
    allowed = input(f"Allow {approval.tool_name} {approval.input}? [y/N] ").strip().lower() in ("y", "yes")
    try:
        ports.resolve_approval(run_id, approval.approval_id, "allow" if allowed else "deny", actor=REVIEWER)
    except PortsError as error:
        if error.code != "not_found":
            raise
        print(error.detail)  # Someone else decided first, and this says who.


if __name__ == "__main__":
    try:
        with Ports() as client:  # reads PORTS_URL and PORTS_API_KEY
            ask(client, " ".join(sys.argv[1:]) or input("What does the customer ask? "))
    except PortsError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("\nThe run goes on. `ports approvals` shows what waits.")
