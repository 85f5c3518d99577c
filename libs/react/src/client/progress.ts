/** What a run's frames add up to so far. */

import type { DeltaFrame, ErrorFrame, FinalFrame, Frame, Run, StepFrame, SuspendedFrame } from "./types.js";

export interface Progress {
  steps: StepFrame[];
  /** The reply that the model is writing. No guardrail has seen it. */
  draft: { index: number; attempt: number; text: string } | null;
  approval: SuspendedFrame | null;
  ending: FinalFrame | ErrorFrame | null;
}

export const NO_PROGRESS: Progress = { steps: [], draft: null, approval: null, ending: null };

export function isActive(status: string): boolean {
  return status === "queued" || status === "running" || status === "suspended";
}

export function lastIndex(progress: Progress): number {
  return progress.steps.at(-1)?.index ?? -1;
}

/** A frame that was seen already, or whose type is unknown, changes nothing. */
export function advance(progress: Progress, frame: Frame): Progress {
  switch (frame.type) {
    case "model_call":
    case "tool_call": {
      if (frame.index <= lastIndex(progress)) return progress;
      const draft = progress.draft && progress.draft.index > frame.index ? progress.draft : null;
      return { steps: [...progress.steps, frame], draft, approval: null, ending: null };
    }
    case "delta":
      return frame.index > lastIndex(progress) ? { ...progress, draft: extend(progress.draft, frame) } : progress;
    case "suspended":
      return { ...progress, draft: null, approval: frame };
    case "final":
    case "error":
      return { ...progress, draft: null, approval: null, ending: frame };
    default:
      return progress;
  }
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
