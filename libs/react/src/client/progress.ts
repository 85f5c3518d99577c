/** What a run's frames add up to so far. */

import type {
  DeltaFrame,
  ErrorFrame,
  FinalFrame,
  Frame,
  MessageFrame,
  PendingApproval,
  Run,
  StepFrame,
  Wait,
} from "./types.js";

interface SeenApproval extends PendingApproval {
  open: boolean;
  /** The index of the step that it came after. */
  after: number;
}

export interface Progress {
  steps: (StepFrame | MessageFrame)[];
  /** The reply that the model is writing. No guardrail has seen it. */
  draft: { index: number; attempt: number; text: string } | null;
  /** Closed ones stay, so that none takes another's place on the page. */
  approvals: SeenApproval[];
  /** The open waits that are not approvals. */
  waits: Wait[];
  ending: FinalFrame | ErrorFrame | null;
  /** The stream has broken off, so the run may be further on than this. */
  reconnecting?: boolean;
}

/** A frame of this run, its open approvals as they were just listed, a wait that was closed from here, or news of the stream. */
export type RunEvent =
  | (Frame & { runId?: string })
  | { type: "approvals"; open: PendingApproval[] }
  | { type: "closed"; waitId: string }
  | { type: "connection"; connected: boolean };

export const NO_PROGRESS: Progress = { steps: [], draft: null, approvals: [], waits: [], ending: null };

export function isActive(status: string): boolean {
  return status === "queued" || status === "running" || status === "suspended";
}

export function lastIndex(progress: Progress): number {
  return progress.steps.at(-1)?.index ?? -1;
}

export function isSuspended({ waits, approvals }: Progress): boolean {
  return (
    approvals.some(({ open }) => open) ||
    waits.some(({ kind, runBy }) => kind !== "timer" && kind !== "child" && runBy !== "server")
  );
}

/** A frame that was seen already, or whose type is unknown, changes nothing. */
export function advance(progress: Progress, event: RunEvent): Progress {
  switch (event.type) {
    case "model_call":
    case "tool_call":
    case "message": {
      if (event.index <= lastIndex(progress)) return progress;
      const draft = progress.draft && progress.draft.index > event.index ? progress.draft : null;
      // A descendant's call may have the same id as one of the run's own.
      const rest = keepOpen(
        progress,
        ({ runId, callId }) => event.type === "tool_call" && (callId !== event.callId || runId !== event.runId),
      );
      return { ...rest, steps: [...progress.steps, event], draft, ending: null };
    }
    case "delta":
      return event.index > lastIndex(progress) ? { ...progress, draft: extend(progress.draft, event) } : progress;
    case "suspended":
      return { ...withApprovals(progress, [{ ...event, id: event.approvalId }]), draft: null, waits: [] };
    case "waiting": {
      const rest = keepOpen(progress, ({ id }) => event.waits.some((wait) => wait.id === id));
      return { ...rest, draft: null, waits: event.waits.filter(({ kind }) => kind !== "approval") };
    }
    case "approvals": {
      const { approvals } = keepOpen(progress, ({ id }) => event.open.some((approval) => approval.id === id));
      return withApprovals({ ...progress, approvals }, event.open);
    }
    case "connection":
      return event.connected === !progress.reconnecting ? progress : { ...progress, reconnecting: !event.connected };
    case "closed":
      return keepOpen(progress, ({ id }) => id !== event.waitId);
    case "final":
    case "error":
      return { ...keepOpen(progress, () => false), draft: null, ending: event };
    default:
      return progress;
  }
}

function keepOpen(progress: Progress, stays: (wait: Wait | PendingApproval) => boolean): Progress {
  const approvals = progress.approvals.map((each) => (each.open && !stays(each) ? { ...each, open: false } : each));
  return { ...progress, approvals, waits: progress.waits.filter(stays) };
}

/** One that has closed never opens again, so a list that still has it is only late. */
function withApprovals(progress: Progress, open: PendingApproval[]): Progress {
  const known = progress.approvals.map((each) => ({ ...each, ...open.find(({ id }) => id === each.id) }));
  const added = open.filter(({ id }) => !known.some((each) => each.id === id));
  const after = lastIndex(progress);
  return { ...progress, approvals: [...known, ...added.map((each) => ({ ...each, open: true, after }))] };
}

/** Live tokens can be lost, repeated or withdrawn. After a lost piece the draft stops growing, so it has no hole. */
function extend(draft: Progress["draft"], { index, attempt, offset, text }: DeltaFrame): Progress["draft"] {
  const newer = draft ? index - draft.index || attempt - draft.attempt : 1;
  if (newer < 0) return draft;
  const known = draft && newer === 0 ? draft.text : "";
  const overlap = [...known].length - offset;
  return { index, attempt, text: overlap < 0 ? known : known + [...text].slice(overlap).join("") };
}

/** The frame that closes the stream of a run that has ended. */
export function endingOf(run: Run): FinalFrame | ErrorFrame {
  return run.error ? { ...run, ...run.error, type: "error" } : { ...run, type: "final", answer: run.answer ?? "" };
}
