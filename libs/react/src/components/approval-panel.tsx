"use client";

import { type ReactNode, useId, useState } from "react";

import { asError, EliError } from "../client/error.js";
import type { Decision, Json, PendingApproval } from "../client/types.js";
import { useEliMutation } from "../hooks/use-mutation.js";
import { dateAndTime } from "./format.js";
import { JsonBlock, prettyJson } from "./json-block.js";
import { ErrorNotice, Notice } from "./notice.js";

interface Props {
  runId: string;
  approval: PendingApproval;
  /** The gate is closed. With `overtaken`, it was not by this decision, and the error says by whose. */
  onClosed: (overtaken?: Error) => void;
  children?: ReactNode;
}

/** Give it the approval's id as its `key`, so that no edit carries over to the next gate. */
export function ApprovalPanel({ runId, approval, onClosed, children }: Props) {
  const inDoubt = approval.reason === "outcome_unknown";
  const [note, setNote] = useState("");
  const [edited, setEdited] = useState<string>();
  const [result, setResult] = useState<string>();
  const deciding = useEliMutation(
    (client, decision: Decision["decision"]) =>
      client.resolveApproval(runId, {
        approvalId: approval.id,
        decision,
        note: note.trim() || undefined,
        input: decision === "allow" && edited !== undefined ? parse(edited, "arguments") : undefined,
        output: decision === "resolve" ? parse(result ?? "", "result") : undefined,
      }),
    {
      onSuccess: () => onClosed(),
      onError: (error) => error instanceof EliError && error.code === "not_found" && onClosed(error),
    },
  );
  const busy = deciding.pending || deciding.data !== undefined;
  // The second half of a double click could land on the next gate, which has taken this one's place.
  const button = (label: string, act: () => void, style = "") => (
    <button
      type="button"
      className={`eli-button ${style}`}
      disabled={busy}
      onClick={(click) => click.detail < 2 && act()}
    >
      {label}
    </button>
  );

  return (
    <div className="eli-approval" role="group" aria-label={`Approval of ${approval.toolName}`}>
      <div className="eli-approval-head">
        <strong>
          <code>{approval.toolName}</code> {approval.canDecide ? "needs your approval" : "is awaiting review"}
        </strong>
        <span className="eli-muted">Expires {dateAndTime(approval.expiresAt)}</span>
      </div>
      {children}
      {inDoubt && approval.canDecide && (
        <p>
          This call was interrupted, and may have taken effect. Check the other system first: Allow makes the call
          again.
        </p>
      )}
      {edited !== undefined ? (
        <JsonField label="Arguments" text={edited} onChange={setEdited} />
      ) : (
        approval.input !== null && <JsonBlock value={approval.input} />
      )}
      {isRounded(approval.input) && (
        <Notice tone="warn">
          A number here is so long that its last digits may be shown wrong. <code>ports approvals</code> shows it
          exactly.
        </Notice>
      )}
      {result !== undefined && <JsonField label="Result to record" text={result} onChange={setResult} />}
      <ErrorNotice error={deciding.error} />
      {approval.canDecide && (
        <div className="eli-actions">
          <input
            className="eli-input"
            aria-label="Note"
            placeholder="Note (optional)"
            value={note}
            onChange={(event) => setNote(event.target.value)}
          />
          {edited === undefined &&
            button("Edit arguments", () => setEdited(prettyJson(approval.input)), "eli-button-quiet")}
          {inDoubt &&
            (result === undefined
              ? button("It went through", () => setResult('{ "ok": true }'))
              : button("Record result", () => deciding.mutate("resolve")))}
          {button("Deny", () => deciding.mutate("deny"))}
          {button("Allow", () => deciding.mutate("allow"), "eli-button-primary")}
        </div>
      )}
    </div>
  );
}

function JsonField({ label, text, onChange }: { label: string; text: string; onChange: (text: string) => void }) {
  const id = useId();
  return (
    <div className="eli-field">
      <label htmlFor={id}>{label}</label>
      <textarea
        id={id}
        className="eli-input eli-code"
        rows={Math.min(text.split("\n").length + 1, 16)}
        spellCheck={false}
        autoFocus
        value={text}
        onChange={(event) => onChange(event.target.value)}
      />
    </div>
  );
}

function isRounded(value: unknown): boolean {
  if (typeof value === "object" && value) return Object.values(value).some(isRounded);
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** Otherwise, editing one argument would silently change a long id in another. */
function refuseRounded(name: string, value: unknown): unknown {
  if (typeof value === "number" && isRounded(value)) {
    throw new RangeError(`${name}: a browser rounds a number this large. Make this decision with \`ports approvals\`.`);
  }
  return value;
}

function parse(text: string, what: string): Json {
  try {
    return JSON.parse(text, refuseRounded) as Json;
  } catch (cause) {
    if (cause instanceof RangeError) throw cause;
    throw new Error(`Write the ${what} as JSON. ${asError(cause).message}`, { cause });
  }
}
