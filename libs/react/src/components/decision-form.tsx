"use client";

import { useId, useState } from "react";

import { asError } from "../client/error.js";
import { isObject, isRounded, parseTyped } from "../client/json.js";
import type { Decision, Json, PendingApproval } from "../client/types.js";
import type { Mutation } from "../hooks/use-mutation.js";
import { useSteady } from "../hooks/use-steady.js";
import { classes } from "./format.js";
import { JsonBlock, prettyJson } from "./json-block.js";
import { ErrorNotice, Notice } from "./notice.js";

interface Props {
  approval: PendingApproval;
  deciding: Mutation<[Decision], unknown>;
}

/** The arguments of an open approval, and the buttons that decide it. */
export function DecisionForm({ approval, deciding }: Props) {
  const inDoubt = approval.reason === "outcome_unknown";
  const [note, setNote] = useState("");
  const [edited, setEdited] = useState<string>();
  const [result, setResult] = useState<string>();
  const [mistake, setMistake] = useState<Error>();
  const resolving = result !== undefined;
  const editing = edited !== undefined && !resolving;
  const { ref, steady, isSteady } = useSteady<HTMLDivElement>(`${editing} ${resolving}`);

  const decide = (decision: Decision["decision"]) =>
    deciding.mutate({
      approvalId: approval.id,
      decision,
      note: note.trim() || undefined,
      input: decision === "allow" && editing ? parseArguments(edited) : undefined,
      output: resolving ? parseTyped(result, "the result") : undefined,
    });
  const press = (act: () => void) => {
    if (deciding.pending || !isSteady()) return;
    deciding.reset();
    setMistake(undefined);
    try {
      act();
    } catch (error) {
      setMistake(asError(error));
    }
  };
  // `disabled` would take the keyboard's focus away each time that the page shifts.
  const button = (label: string, act: () => void, style?: string | false) => (
    <button
      key={label}
      type="button"
      className={classes("eli-button", style)}
      aria-disabled={deciding.pending || !steady}
      onClick={() => press(act)}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
    >
      {label}
    </button>
  );

  return (
    <>
      {inDoubt && (
        <p>This call may already have taken effect. Check the other system first: Allow makes the call again.</p>
      )}
      {editing ? (
        <JsonField label="Arguments" text={edited} onChange={setEdited} />
      ) : (
        <Arguments input={approval.input} />
      )}
      {isRounded(approval.input) && (
        <Notice tone="warn">
          A number here is so long that its last digits may be shown wrong. <code>ports approvals</code> shows it
          exactly.
        </Notice>
      )}
      {resolving && <JsonField label="Result to record" text={result} onChange={setResult} />}
      <ErrorNotice error={mistake ?? deciding.error} />
      <div className="eli-actions" ref={ref}>
        <input
          className="eli-input"
          aria-label="Note"
          placeholder="Note (optional)"
          value={note}
          onChange={(event) => setNote(event.target.value)}
        />
        {resolving ? (
          <>
            {button("Back", () => setResult(undefined))}
            {button("Record result", () => decide("resolve"), "eli-button-primary")}
          </>
        ) : (
          <>
            {!editing && button("Edit arguments", () => setEdited(prettyJson(approval.input)), "eli-button-quiet")}
            {inDoubt && button("It went through", () => setResult('{ "ok": true }'))}
            {button("Deny", () => decide("deny"))}
            {button("Allow", () => decide("allow"), !inDoubt && !approval.repeats && "eli-button-primary")}
          </>
        )}
      </div>
    </>
  );
}

/** An end-user token is shown none. */
export function Arguments({ input }: { input: Json }) {
  return input !== null && <JsonBlock value={input} />;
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

/** To the API, null means that nothing was edited. */
function parseArguments(text: string): Decision["input"] {
  const input = parseTyped(text, "the arguments");
  if (!isObject(input)) throw new Error("Write the arguments as a JSON object, between { and }.");
  return input;
}
