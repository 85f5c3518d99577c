import { questionIn } from "../client/questions.js";
import { isObject } from "../client/json.js";
import type { Wait } from "../client/types.js";
import { dateAndTime } from "./format.js";
import { Notice } from "./notice.js";

/** What a run waits for, where the reader has nothing to do about it. */
export function WaitNotice({ wait }: { wait: Wait }) {
  return (
    <Notice>
      Waiting {awaited(wait)} {wait.expiresAt && <span className="eli-muted">until {dateAndTime(wait.expiresAt)}</span>}
    </Notice>
  );
}

function awaited({ kind, runBy, toolName, input }: Wait) {
  switch (kind) {
    case "question":
      return (
        <>
          for an answer to <q>{questionIn(input)?.text}</q>
        </>
      );
    case "event":
      return isObject(input) && typeof input.name === "string" ? (
        <>
          for the event <code>{input.name}</code>
        </>
      ) : (
        "for an event"
      );
    case "child":
      return isObject(input) && typeof input.agent === "string" ? (
        <>
          for the agent <code>{input.agent}</code>
        </>
      ) : (
        "for another agent"
      );
    case "timer":
      return null;
    default:
      return (
        <>
          for {runBy === "user" ? "the user's device" : "a server"} to run <code>{toolName}</code>
        </>
      );
  }
}
