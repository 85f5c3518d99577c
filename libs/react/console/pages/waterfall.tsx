import type { Step } from "../../src/agents.js";
import { StatusBadge } from "../../src/components/badge.js";
import { dollars, duration } from "../../src/components/format.js";
import { verdictOf } from "../../src/components/step-card.js";
import { Card } from "../ui/page.js";
import { spansOf } from "./spans.js";

const SERIES: Record<string, string> = { model_call: "model", tool_call: "tool", mcp_call: "tool" };
// These have the name of a tool, and would look like a second call of it.
const NAMED_BY_KIND = ["approval", "retry", "wait"];

function showCard(index: number) {
  const details = document.querySelector<HTMLDetailsElement>(`[data-step="${index}"] details`);
  if (!details) return;
  details.open = true;
  details.scrollIntoView({ block: "start" });
  details.querySelector("summary")?.focus({ preventScroll: true });
}

export function Waterfall({ steps }: { steps: Step[] }) {
  const spans = spansOf(steps);
  const total = spans.reduce((latest, span) => Math.max(latest, span.endMs), 1);
  const share = (ms: number) => `${(100 * ms) / total}%`;
  const legend = (
    <span className="legend" aria-hidden>
      <span className="model">Model</span>
      <span className="tool">Tool</span>
      <span className="other">Other</span>
    </span>
  );
  return (
    <Card title="Timeline" actions={legend}>
      <ol className="waterfall">
        {steps.map((step, place) => {
          const { startMs, endMs, cutMs } = spans[place]!;
          const status = verdictOf(step)?.verdict ?? step.status;
          return (
            <li key={step.index}>
              {cutMs > 0 && <div className="waterfall-cut">waited {duration(cutMs)}</div>}
              <button onClick={() => showCard(step.index)}>
                <span className="waterfall-name">
                  <span className="eli-step-index">{step.index}</span>
                  <code>{NAMED_BY_KIND.includes(step.kind) ? step.kind : step.name || step.kind}</code>
                  {status !== "ok" && <StatusBadge status={status} />}
                </span>
                <span className="waterfall-track">
                  <span
                    className={SERIES[step.kind] ?? "other"}
                    style={{ left: share(startMs), width: share(endMs - startMs) }}
                  />
                </span>
                <span className="figure">{step.inherited ? "inherited" : duration(step.latencyMs)}</span>
                <span className="figure">
                  {step.kind === "model_call" || step.costUsd ? dollars(step.costUsd) : ""}
                </span>
              </button>
            </li>
          );
        })}
      </ol>
    </Card>
  );
}
