"use client";

import { createContext, type ReactNode, useContext, useMemo, useState } from "react";

import { type AgentsClient, createAgentsClient } from "../client/agents-client.js";
import type { ClientOptions } from "../client/transport.js";
import { useStable } from "./use-stable.js";

const ClientContext = createContext<AgentsClient | null>(null);

export interface EliProviderProps extends ClientOptions {
  children?: ReactNode;
}

/** `getToken` and `fetch` may be new functions on each render. When another user signs in, give it a new `key`. */
export function EliProvider({ baseUrl, apiKey, workspaceId, maxRetries, children, ...functions }: EliProviderProps) {
  const usesTokens = functions.getToken !== undefined;
  const getToken = useStable(functions.getToken ?? (() => ""));
  const fetch = useStable<Parameters<typeof globalThis.fetch>, Promise<Response>>(functions.fetch ?? globalThis.fetch);
  const client = useMemo(
    () => createAgentsClient({ baseUrl, apiKey, workspaceId, maxRetries, fetch, ...(usesTokens && { getToken }) }),
    [baseUrl, apiKey, workspaceId, maxRetries, fetch, usesTokens, getToken],
  );
  return <ClientContext.Provider value={client}>{children}</ClientContext.Provider>;
}

export function useEliClient(): AgentsClient {
  const client = useContext(ClientContext);
  if (!client) throw new Error("Put this component inside an <EliProvider>.");
  return client;
}

/** A `key` that changes with the client, so that what one API key has typed or read is not shown to the next. */
export function useClientKey(): number {
  const client = useEliClient();
  const [seen, setSeen] = useState({ client, key: 0 });
  if (seen.client !== client) setSeen({ client, key: seen.key + 1 });
  return seen.key;
}
