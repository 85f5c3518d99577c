"""Asks the support agent as a customer, lets you decide its refunds, and prints the cited answer."""

import sys
import textwrap

from ports_client import ErrorFrame, FinalFrame, Ports, SuspendedFrame, ToolCallFrame

REVIEWER = "support-desk"  # your own id for whoever decides; it is kept with the decision

question = " ".join(sys.argv[1:]) or input("What does the customer ask? ")

with Ports() as ports:  # reads PORTS_URL and PORTS_API_KEY
    run = ports.create_run("support", question, subject="customer-17")
    for frame in ports.stream_run(run.id, follow=True):
        match frame:
            case ToolCallFrame():
                print(f"{frame.name} {frame.input}: {frame.status}")
            case SuspendedFrame():
                allowed = input(f"Allow {frame.tool_name} {frame.input}? [y/N] ").strip().lower() in ("y", "yes")
                ports.resolve_approval(run.id, frame.approval_id, "allow" if allowed else "deny", actor=REVIEWER)
            case FinalFrame():
                print(f"\n{frame.answer}\n")
                for citation in frame.citations:
                    print(f"[{citation.ref}] {citation.title}: {textwrap.shorten(citation.quote, 100)}")
            case ErrorFrame():
                sys.exit(f"The run ended {frame.status}: {frame.message}")
