"use client";

import { type ReactNode, useDeferredValue, useEffect, useState } from "react";

import type { Progress } from "../client/progress.js";
import type { Run, StepFrame } from "../client/types.js";
import { useLiveRun } from "../hooks/use-live-run.js";
import { useStable } from "../hooks/use-stable.js";
import { ApprovalPanel } from "./approval-panel.js";
import { StatusBadge } from "./badge.js";
import { CancelButton } from "./cancel-button.js";
import { counted, dollars } from "./format.js";
import { JsonBlock } from "./json-block.js";
import { Markdown } from "./markdown.js";
import { ErrorNotice, Notice } from "./notice.js";
import { type CitationProps, Outcome } from "./outcome.js";

interface Props extends CitationProps {
  run: Run;
  onEnd: () => void;
  /** Shown once the run has ended. */
  children?: ReactNode;
}

export function LiveRun({ run, onEnd, citationHref, children }: Props) {
  const { progress, lost, reattach, cancelling } = useLiveRun(run.id);
  const { draft, gate, ending } = progress;
  const [overtaken, setOvertaken] = useState<Error>();
  const tellEnd = useStable(onEnd);
  useEffect(() => {
    if (ending) tellEnd();
  }, [ending, tellEnd]);
  const started = progress.steps.length > 0 || draft !== null;
  const status = ending?.status ?? (gate ? "suspended" : started || run.status !== "queued" ? "running" : "queued");
  const onClosed = (error?: Error) => {
    setOvertaken(error);
    reattach();
  };
  return (
    <div className="eli-live">
      <div className="eli-live-head">
        <span role="status">
          <StatusBadge status={status} />
        </span>
        <span className="eli-muted">
          {run.agent} v{run.agentVersion}
          {ending?.type === "final" &&
            ` · ${counted(ending.tokensIn + ending.tokensOut, "token")} · ${dollars(ending.costUsd)}`}
        </span>
        {!ending && <CancelButton cancelling={cancelling} />}
      </div>
      <p className="eli-task">{run.input}</p>
      <div className="eli-events" role="log" aria-live="polite" aria-label="Run events">
        {shownSteps(progress).map((frame) => (
          <StepEvent key={frame.index} frame={frame} />
        ))}
        {/* A screen reader would announce each token. It gets the whole reply once that is stored. */}
        {draft?.text && (
          <div className="eli-event eli-draft" aria-live="off">
            <Draft key={`${draft.index}.${draft.attempt}`} text={draft.text} />
          </div>
        )}
        {overtaken && <Notice>{overtaken.message}</Notice>}
        {gate && !cancelling.pending && (
          <ApprovalPanel
            key={gate.approvalId}
            runId={run.id}
            approval={{ ...gate, id: gate.approvalId }}
            onClosed={onClosed}
          />
        )}
        {ending && <Outcome ending={ending} citationHref={citationHref} />}
      </div>
      {!ending && !lost && (cancelling.pending || !(gate || draft?.text)) && (
        <p className="eli-working">{cancelling.pending ? "Cancelling…" : "Working…"}</p>
      )}
      <ErrorNotice error={lost} onRetry={reattach} />
      <ErrorNotice error={cancelling.error} />
      {ending && children}
    </div>
  );
}

/** Each token means parsing the whole text again, so tokens that come faster than that are shown together. */
function Draft({ text }: { text: string }) {
  return <Markdown text={useDeferredValue(text)} />;
}

/** Of the replies that call no tool, only the newest shows, and only until `final`: the others were sent back. */
function shownSteps({ steps, draft, ending }: Progress): StepFrame[] {
  const spoken = steps.filter((frame) => frame.type === "tool_call" || frame.text);
  return spoken.filter((frame) => {
    if (frame.type === "tool_call") return true;
    if (ending?.type === "final" && frame.text === ending.answer) return false;
    return frame.toolCalls.length > 0 || (frame === spoken.at(-1) && !draft && !ending);
  });
}

function StepEvent({ frame }: { frame: StepFrame }) {
  if (frame.type === "model_call") {
    return (
      <div className="eli-event">
        <Markdown text={frame.text} />
      </div>
    );
  }
  const summary = (
    <>
      <code>{frame.name}</code>
      <span className="eli-preview">{frame.input !== null && JSON.stringify(frame.input)}</span>
      <StatusBadge status={frame.status} />
    </>
  );
  if (frame.input === null && frame.output === null) {
    return (
      <div className="eli-event eli-tool">
        <div className="eli-summary">{summary}</div>
      </div>
    );
  }
  return (
    <details className="eli-event eli-tool">
      <summary className="eli-summary">{summary}</summary>
      <div className="eli-exchange">
        <JsonBlock label="Input" value={frame.input} />
        <JsonBlock label="Output" value={frame.output} />
      </div>
    </details>
  );
}
