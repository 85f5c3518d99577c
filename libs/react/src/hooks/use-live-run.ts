"use client";

import { useEffect, useReducer, useState } from "react";

import { asError } from "../client/error.js";
import { followRun } from "../client/follow.js";
import { advance, endingOf, isActive, lastIndex, NO_PROGRESS } from "../client/progress.js";
import { useEliClient } from "./provider.js";
import { useEliMutation } from "./use-mutation.js";
import { useStable } from "./use-stable.js";

const WAIT_SECONDS = 30;

/** Follows one run to its end. For another run, mount the component afresh. */
export function useLiveRun(runId: string) {
  const client = useEliClient();
  const [progress, dispatch] = useReducer(advance, NO_PROGRESS);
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
    followRun(client, runId, position(), dispatch, reader.signal).catch((error: unknown) => setLost(asError(error)));
    return () => reader.abort();
  }, [client, runId, reading, attachment, position]);

  /** Reads on from the last step. */
  const reattach = () => {
    setLost(undefined);
    setAttachment((count) => count + 1);
  };
  const closeWait = (waitId: string) => {
    dispatch({ type: "closed", waitId });
    reattach();
  };
  return { progress, lost: reading ? lost : undefined, reattach, closeWait, cancelling };
}
