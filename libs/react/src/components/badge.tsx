import type { ReactNode } from "react";

import { words } from "./format.js";

export type Tone = "good" | "bad" | "warn" | "busy" | "plain";

const STATUSES: Record<Exclude<Tone, "plain">, string[]> = {
  good: ["succeeded", "ok", "pass", "allowed", "resolved", "passed", "delivered", "done"],
  bad: ["failed", "error", "fail", "interrupted", "refused"],
  warn: ["suspended", "budget_exceeded", "flag", "denied", "expired", "unknown"],
  busy: ["running", "grading"],
};

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }) {
  return <span className={`eli-badge eli-badge-${tone}`}>{children}</span>;
}

export function TruncatedBadge() {
  return <Badge tone="warn">result cut for the model</Badge>;
}

/** The status of a run, a step, an effect or an approval, or a guardrail's verdict. */
export function StatusBadge({ status }: { status: string }) {
  const tone = Object.entries(STATUSES).find(([, statuses]) => statuses.includes(status))?.[0] as Tone | undefined;
  return <Badge tone={tone}>{words(status)}</Badge>;
}
