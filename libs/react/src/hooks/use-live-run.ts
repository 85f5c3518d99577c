"use client";

import { useEffect, useReducer, useState } from "react";

import { asError } from "../client/error.js";
import { advance, endingOf, isActive, lastIndex, NO_PROGRESS, type Progress } from "../client/progress.js";
import type { Frame } from "../client/types.js";
import { useEliClient } from "./provider.js";
import { useEliMutation } from "./use-mutation.js";
import { useStable } from "./use-stable.js";

const WAIT_SECONDS = 30;

function reduce(progress: Progress, event: Frame | { type: "closed"; approvalId: string }): Progress {
  if (event.type !== "closed") return advance(progress, event);
  return progress.approval?.approvalId === event.approvalId ? { ...progress, approval: null } : progress;
}

/** Follows one run to its end. For another run, mount the component afresh. */
export function useLiveRun(runId: string) {
  const client = useEliClient();
  const [progress, dispatch] = useReducer(reduce, NO_PROGRESS);
  const [attachment, setAttachment] = useState(0);
  const [lost, setLost] = useState<Error>();
  const position = useStable(() => lastIndex(progress));

  const cancelling = useEliMutation(
    async (client) => {
      let run = await client.cancelRun(runId);
      // A running run ends once its worker has stopped, and may yet end in another way.
      while (isActive(run.status)) run = await client.getRun(runId, { steps: false, wait: WAIT_SECONDS });
      return run;
    },
    { onSuccess: (run) => dispatch(endingOf(run)) },
  );
  const reading = !cancelling.pending && !progress.ending;

  useEffect(() => {
    if (!reading) return;
    const reader = new AbortController();
    const read = async () => {
      // It follows through an approval, so that it notices a decision that is made elsewhere.
      const options = { after: position(), follow: true, signal: reader.signal };
      for await (const frame of client.streamRun(runId, options)) dispatch(frame);
    };
    read().catch((error: unknown) => setLost(asError(error)));
    return () => reader.abort();
  }, [client, runId, reading, attachment, position]);

  /** Reads on from the last step. */
  const reattach = () => {
    setLost(undefined);
    setAttachment((count) => count + 1);
  };
  const closeGate = (approvalId: string) => {
    dispatch({ type: "closed", approvalId });
    reattach();
  };
  return { progress, lost: reading ? lost : undefined, reattach, closeGate, cancelling };
}
