"use client";

import { memo } from "react";

import type { Step } from "../client/types.js";
import { Badge, StatusBadge, TruncatedBadge } from "./badge.js";
import { counted, dollars, duration, words } from "./format.js";
import { JsonBlock } from "./json-block.js";

/** A guardrail's step is `ok` whenever the check ran, so its verdict says more. */
export function verdictOf({ kind, output }: Step): { verdict: string; reasons: string[] } | undefined {
  return kind === "guardrail" && output ? (output as { verdict: string; reasons: string[] }) : undefined;
}

export const StepCard = memo(function StepCard({ step }: { step: Step }) {
  const tokens = step.tokensIn + step.tokensOut;
  return (
    <li className="eli-step" data-step={step.index}>
      <details open>
        <summary className="eli-summary">
          <span className="eli-step-index">{step.index}</span>
          <code className="eli-step-name">{step.name || step.kind}</code>
          {step.name && step.name !== step.kind && <span className="eli-muted">{words(step.kind)}</span>}
          <StatusBadge status={verdictOf(step)?.verdict ?? step.status} />
          {step.truncated && <TruncatedBadge />}
          {step.inherited && <Badge>inherited</Badge>}
          <span className="eli-step-figures">
            {tokens > 0 && <span>{counted(tokens, "token")}</span>}
            {(tokens > 0 || step.costUsd > 0) && <span>{dollars(step.costUsd)}</span>}
            <span>{duration(step.latencyMs)}</span>
            <time dateTime={step.createdAt}>{new Date(step.createdAt).toLocaleTimeString()}</time>
          </span>
        </summary>
        {(step.input !== null || step.output !== null) && (
          <div className="eli-exchange">
            {step.input !== null && <JsonBlock label={step.kind === "wait" ? "Answer" : "Input"} value={step.input} />}
            {step.output !== null && <JsonBlock label="Output" value={step.output} />}
          </div>
        )}
      </details>
    </li>
  );
});
