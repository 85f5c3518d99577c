/** The approvals that wait for a person. The navigation counts them, and the inbox lists them. */

import { createContext, type ReactNode, useContext } from "react";

import type { Approval, Page } from "../src/agents.js";
import type { Query } from "../src/hooks.js";
import { useSession } from "./session.js";
import { PAGE_SIZE, REFETCH_MS, useGet } from "./ui/reading.js";

const PendingContext = createContext<Query<Page<Approval>> | null>(null);

export function PendingProvider({ children }: { children: ReactNode }) {
  const path = useSession().can("runs:read") ? "/approvals" : null;
  const pending = useGet<Page<Approval>>(path, { limit: PAGE_SIZE }, { refetchMs: REFETCH_MS });
  return <PendingContext value={pending}>{children}</PendingContext>;
}

export function usePending(): Query<Page<Approval>> {
  return useContext(PendingContext)!;
}
