import { useDeferredValue } from "react";
import { useLocation } from "wouter";

import type { Agent, AgentConfig, AgentsClient, ToolDescription } from "../../src/agents.js";
import { asError } from "../../src/client/error.js";
import { path } from "../../src/client/transport.js";
import { ErrorNotice, Notice } from "../../src/components/notice.js";
import { type Query, useEliMutation } from "../../src/hooks.js";
import { useSession } from "../session.js";
import { ChangedMeanwhile, type Edit } from "../ui/editing.js";
import { Input, NAME_FIELD, TextArea } from "../ui/forms.js";
import { Card } from "../ui/page.js";
import { type Tagged, useEvery } from "../ui/reading.js";
import { carriedOver, configOf, type Draft, useDraft } from "./agent-draft.js";
import { ConfigDiff } from "./config-diff.js";

/** Without a `query`, it makes a new agent. */
export function AgentEditor({ slug, query }: { slug: string; query?: Query<Tagged<Agent>> }) {
  const writable = useSession().can("agents:write");
  const [, navigate] = useLocation();
  const { draft, field, edit, edited, discard } = useDraft(slug, query);
  const agent = edit.base;
  const save = async (client: AgentsClient, activate: boolean) => {
    const route = path`/agents/${draft.slug}`;
    const body = {
      name: draft.name.trim() || draft.slug,
      description: draft.description,
      config: configOf(draft),
      activate,
    };
    return edit.send<Agent>(client, "PUT", route, body);
  };
  const saving = useEliMutation(save, {
    onSuccess: ({ slug, version }) => {
      discard();
      navigate(`/agents/${slug}/versions?to=${version}`);
    },
  });
  const saveButton = (label: string, activate: boolean) => (
    <button
      type="button"
      className={activate ? "eli-button eli-button-primary" : "eli-button"}
      disabled={saving.pending || !!edit.newer || !edited}
      onClick={(event) => event.currentTarget.form?.reportValidity() && saving.mutate(activate)}
    >
      {label}
    </button>
  );

  if (query && !agent) return null;
  return (
    <form className="editor" onSubmit={(event) => event.preventDefault()}>
      <div className="card eli-stack">
        {!writable && <Notice>Your key can read this agent. Changing it needs the scope agents:write.</Notice>}
        <div className="field-row">
          <Input label="Name" readOnly={!writable} maxLength={200} {...field("name")} />
          <Input label="Slug" readOnly={!!agent} placeholder="support" {...NAME_FIELD} {...field("slug")} />
        </div>
        <Input label="Description" readOnly={!writable} {...field("description")} />
        <TextArea
          label="System prompt"
          className="growing"
          readOnly={!writable}
          required
          rows={7}
          {...field("systemPrompt")}
        />
        <TextArea
          label="Settings"
          hint="YAML. A setting that you leave out takes its default."
          className="eli-code growing"
          readOnly={!writable}
          spellCheck={false}
          rows={14}
          {...field("settings")}
        />
      </div>
      <div className="eli-stack editor-side">
        {writable && (
          <Card title={agent ? `Changes from version ${agent.version}` : "First version"}>
            <div className="eli-stack">
              <Changes before={agent?.config ?? undefined} draft={draft} />
              <ErrorNotice error={saving.error} />
              <ChangedMeanwhile edit={edit} gone="archived" onAccepted={saving.reset}>
                <WayOn edit={edit} draft={draft} />
              </ChangedMeanwhile>
              <div className="eli-actions">
                {edited && (
                  <button
                    type="button"
                    className="eli-button eli-button-quiet"
                    onClick={() => {
                      discard();
                      saving.reset();
                    }}
                  >
                    Discard
                  </button>
                )}
                {saveButton("Stage", false)}
                {saveButton("Publish", true)}
              </div>
              <small>
                A published version serves new runs at once. A staged one can be tried first, and promoted later.
              </small>
            </div>
          </Card>
        )}
        <Tools lock={agent?.capabilityLock} />
      </div>
    </form>
  );
}

function WayOn({ edit: { base, newer }, draft }: { edit: Edit<Agent>; draft: Draft }) {
  if (!base || !newer) return null;
  const { clashes } = carriedOver(draft, base, newer);
  return (
    <>
      If you go on, your edits are made to version {newer.version}, for you to check before you save.
      {clashes.length > 0 && <strong> You both changed {clashes.join(", ")}: yours would replace theirs.</strong>}
    </>
  );
}

function Changes({ before, draft }: { before: object | undefined; draft: Draft }) {
  const settled = useDeferredValue(draft);
  let after: AgentConfig;
  try {
    after = configOf(settled);
  } catch (error) {
    return <Notice tone="warn">{asError(error).message}</Notice>;
  }
  return <ConfigDiff before={before} after={after} />;
}

function Tools({ lock }: { lock: string[] | null | undefined }) {
  const tools = useEvery<ToolDescription>("/tools").data;
  if (!tools) return null;
  return (
    <Card title="Tools to choose from">
      <ul className="rows">
        {tools
          .filter(({ area }) => lock?.includes(area) ?? true)
          .map(({ name, description }) => (
            <li key={name}>
              <code>{name}</code>
              <small>{description.split(/(?<=\.)\s/)[0]}</small>
            </li>
          ))}
        {(lock?.includes("external") ?? true) && (
          <li>
            <code>SERVER__*</code>
            <small>Every tool of one of the workspace's MCP servers.</small>
          </li>
        )}
        {lock && <li className="eli-muted">This agent is locked to: {lock.join(", ") || "no tools"}.</li>}
      </ul>
    </Card>
  );
}
