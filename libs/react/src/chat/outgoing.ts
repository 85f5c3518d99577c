/** What the user has said, until a run's frames show it. */

import type { Progress } from "../client/progress.js";
import type { File as StoredFile, Wait } from "../client/types.js";
import { readStored, store } from "./stored.js";

export interface Outgoing {
  /** Also its idempotency key. */
  id: string;
  text: string;
  attachments: StoredFile[];
  /** The run that took it or, until then, the one that is expected to. */
  runId: string | undefined;
  /** That run's last step when it was written. */
  after: number;
  /** The question that it answers. */
  question: Wait | undefined;
  state: "sending" | "accepted" | "failed";
  error?: Error;
}

/** A step stands for one message only, since people do say the same thing twice. */
export function notShownIn(steps: Progress["steps"], outgoing: Outgoing[]): Outgoing[] {
  const taken = new Set<number>();
  return outgoing.filter(({ text, after, question }) => {
    const shown = steps.find((step) =>
      question
        ? step.type === "tool_call" && step.callId === question.callId && step.output === text
        : step.type === "message" && step.index > after && step.text === text && !taken.has(step.index),
    );
    if (shown) taken.add(shown.index);
    return !shown;
  });
}

/**
 * Ports shows a message only once the call in hand is over, so until then the tab keeps it through a reload.
 * It is filed by run, which keeps it from the next user of the tab.
 */
export function keepAccepted(runId: string, outgoing: Outgoing[]): void {
  const accepted = outgoing.filter((each) => each.runId === runId && each.state === "accepted");
  store("sessionStorage", `eli.accepted.${runId}`, accepted.length ? accepted : undefined);
}

export function keptAccepted(runId: string): Outgoing[] {
  return readStored<Outgoing[]>("sessionStorage", `eli.accepted.${runId}`) ?? [];
}
