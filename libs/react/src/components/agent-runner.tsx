"use client";

import { type KeyboardEvent, type ReactNode, type SyntheticEvent, useRef, useState } from "react";

import { everyItem } from "../client/every-item.js";
import { newIdempotencyKey } from "../client/transport.js";
import type { Agent, NewRun, Run } from "../client/types.js";
import { useClientKey } from "../hooks/provider.js";
import { useEliMutation } from "../hooks/use-mutation.js";
import { useEliQuery } from "../hooks/use-query.js";
import type { RunLinkProps } from "./effects.js";
import { classes } from "./format.js";
import { LiveRun } from "./live-run.js";
import { ErrorNotice } from "./notice.js";
import type { CitationProps } from "./outcome.js";

export interface EliAgentRunnerProps
  extends
    Pick<NewRun, "version" | "threadId" | "subject" | "visibleToSubject" | "metadata">,
    CitationProps,
    RunLinkProps {
  /** The slug of the one agent to run. Without it, the user chooses. */
  agent?: string;
  /** The slug that is chosen at first. */
  defaultAgent?: string;
  /** A run to show, such as the one that was under way before a reload. */
  runId?: string;
  onRunStart?: (run: Run) => void;
  /** Rendered under a run that has ended, such as buttons for feedback. */
  children?: (runId: string) => ReactNode;
  className?: string;
}

export function EliAgentRunner(props: EliAgentRunnerProps) {
  return <AgentRunner key={useClientKey()} {...props} />;
}

function AgentRunner(props: EliAgentRunnerProps) {
  const { version, threadId, subject, visibleToSubject, metadata } = props;
  const [task, setTask] = useState("");
  const [chosen, choose] = useState<string>();
  const [endedId, setEndedId] = useState<string>();
  // The newer of the `runId` prop and the run that was started here.
  const [shown, setShown] = useState({ prop: props.runId, runId: props.runId });
  if (shown.prop !== props.runId) setShown({ prop: props.runId, runId: props.runId });
  const { runId } = shown;

  // Sending the same task again after a failure reuses the key, because the first try may have started a run.
  const lastTry = useRef<{ request: string; idempotencyKey: string }>(undefined);
  const starting = useEliMutation(
    (client, agent: string) => {
      const body = {
        input: task,
        version,
        threadId,
        subject,
        visibleToSubject,
        metadata,
        trigger: "ui",
        deltas: true,
      } as const;
      const request = JSON.stringify([agent, body]);
      if (lastTry.current?.request !== request) lastTry.current = { request, idempotencyKey: newIdempotencyKey() };
      return client.createRun(agent, body, { idempotencyKey: lastTry.current.idempotencyKey });
    },
    {
      onSuccess: (run) => {
        lastTry.current = undefined;
        setTask("");
        setShown({ prop: props.runId, runId: run.id });
        props.onRunStart?.(run);
      },
    },
  );
  const found = useEliQuery(runId ? [runId] : null, async (client, signal) =>
    starting.data && starting.data.id === runId ? starting.data : client.getRun(runId ?? "", { steps: false, signal }),
  );
  const agents = useEliQuery(props.agent ? null : [], async (client, signal) =>
    (await everyItem<Agent>(client, "/agents", { signal })).filter((each) => each.currentVersion !== null),
  );

  const run = found.data;
  const slug = props.agent ?? chosen ?? run?.agent ?? props.defaultAgent ?? agents.data?.[0]?.slug ?? "";
  const inFlight = starting.pending || found.loading || (run !== undefined && endedId !== run.id);
  const ready = !inFlight && slug.trim() !== "" && task.trim() !== "";
  const submit = (event: SyntheticEvent) => {
    event.preventDefault();
    if (ready) starting.mutate(slug.trim());
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) submit(event);
  };

  return (
    <div className={classes("eli-root eli-runner", props.className)}>
      <form className="eli-composer" onSubmit={submit}>
        <textarea
          aria-label="Task"
          placeholder="Describe the task…"
          rows={3}
          value={task}
          onChange={(event) => setTask(event.target.value)}
          onKeyDown={onKeyDown}
        />
        <div className="eli-actions">
          {!props.agent && !agents.loading && <AgentField agents={agents.data ?? []} slug={slug} onChange={choose} />}
          <button className="eli-button eli-button-primary" disabled={!ready} title="Ctrl+Enter">
            Run agent
          </button>
        </div>
      </form>
      <ErrorNotice error={starting.error} />
      <ErrorNotice error={found.error} onRetry={found.refetch} />
      {run && (
        <LiveRun
          key={run.id}
          run={run}
          onEnd={() => setEndedId(run.id)}
          citationHref={props.citationHref}
          runHref={props.runHref}
        >
          {props.children?.(run.id)}
        </LiveRun>
      )}
    </div>
  );
}

/** A picker, or a field for the slug when there is no list to pick from. */
function AgentField(props: { agents: Agent[]; slug: string; onChange: (slug: string) => void }) {
  const { agents, slug, onChange } = props;
  const field = { className: "eli-input", "aria-label": "Agent", value: slug };
  if (!agents.length) return <input {...field} placeholder="Agent slug" onChange={(e) => onChange(e.target.value)} />;
  return (
    <select {...field} onChange={(event) => onChange(event.target.value)}>
      {!agents.some((agent) => agent.slug === slug) && <option>{slug}</option>}
      {agents.map((agent) => (
        <option key={agent.slug} value={agent.slug}>
          {agent.name}
        </option>
      ))}
    </select>
  );
}
