"use client";

import { useCallback, useRef, useState } from "react";

import type { AgentsClient } from "../client/agents-client.js";
import { asError } from "../client/error.js";
import { useEliClient } from "./provider.js";
import { useStable } from "./use-stable.js";

export interface MutationOptions<Data> {
  onSuccess?: (data: Data) => void;
  onError?: (error: Error) => void;
}

export interface Mutation<Args extends unknown[], Data> {
  mutate: (...args: Args) => void;
  /** These three describe the latest call. */
  data: Data | undefined;
  error: Error | undefined;
  pending: boolean;
  reset: () => void;
}

export function useEliMutation<Args extends unknown[], Data>(
  action: (client: AgentsClient, ...args: Args) => Promise<Data>,
  options: MutationOptions<Data> = {},
): Mutation<Args, Data> {
  const client = useEliClient();
  const calls = useRef(0);
  const [stored, setState] = useState<{ client?: AgentsClient; data?: Data; error?: Error; pending?: boolean }>({});
  const state = stored.client === client ? stored : {};
  const onSuccess = useStable((data: Data) => options.onSuccess?.(data));
  const onError = useStable((error: Error) => options.onError?.(error));
  const act = useStable(async (...args: Args) => action(client, ...args));

  const mutate = useStable((...args: Args) => {
    const call = ++calls.current;
    setState({ client, pending: true });
    act(...args).then(
      (data) => {
        if (call === calls.current) setState({ client, data });
        onSuccess(data);
      },
      (thrown: unknown) => {
        const error = asError(thrown);
        if (call === calls.current) setState({ client, error });
        onError(error);
      },
    );
  });
  const reset = useCallback(() => {
    calls.current++;
    setState({});
  }, []);

  return { mutate, data: state.data, error: state.error, pending: state.pending ?? false, reset };
}
