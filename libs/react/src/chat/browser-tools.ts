/**
 * Carries out the calls of tools that run by `user`. Ports shows such a call to every page that follows the run, and
 * none can claim it. So one with side effects runs unasked only in the page that started the run.
 */

import type { AgentsClient } from "../client/agents-client.js";
import { asError, EliError } from "../client/error.js";
import type { Answer, Json, Wait } from "../client/types.js";
import { readStored, store } from "./stored.js";

export interface BrowserTool {
  /** The input has been checked against the tool's schema. What it returns goes to the model as JSON. */
  run(input: Json, wait: Wait): unknown;
  /** It is harmless to run twice, so no page asks first. */
  repeatable?: boolean;
}

/** Thrown by a tool to say that nothing took effect. After any other error, the outcome counts as unknown. */
export class EliToolError extends Error {
  override readonly name = "EliToolError";
}

export type CallState = { state: "asking" } | { state: "running" } | { state: "failed"; error: Error };

const DECLINED: Answer = { error: "The user chose not to run this on their device.", outcomeUnknown: true };

export class BrowserTools {
  readonly calls = new Map<string, CallState>();
  private readonly answers = new Map<string, Answer>();

  constructor(
    private readonly client: AgentsClient,
    private readonly handlers: () => Record<string, BrowserTool> | undefined,
    private readonly onChange: () => void,
  ) {}

  offer(wait: Wait, startedHere: boolean): void {
    const tool = this.toolFor(wait);
    if (!tool || this.calls.has(wait.id)) return;
    if (tool.repeatable || (startedHere && !readStored("localStorage", markOf(wait)))) this.run(wait);
    else this.set(wait, { state: "asking" });
  }

  /** If only the answer failed to reach Ports, that is sent again, and the tool is left alone. */
  run(wait: Wait): void {
    const tool = this.toolFor(wait);
    if (!tool || this.calls.get(wait.id)?.state === "running") return;
    this.set(wait, { state: "running" });
    this.carryOut(tool, wait).catch((error: unknown) => {
      const closed = error instanceof EliError && error.code === "invalid_state";
      if (!closed) this.set(wait, { state: "failed", error: asError(error) });
    });
  }

  decline(wait: Wait): void {
    if (this.calls.get(wait.id)?.state !== "asking") return;
    this.answers.set(wait.id, DECLINED);
    this.run(wait);
  }

  private async carryOut(tool: BrowserTool, wait: Wait) {
    // The mark and the second look stop a tab that was asleep while the user ran the call in another.
    store("localStorage", markOf(wait), true);
    let answer = this.answers.get(wait.id);
    if (!answer && (tool.repeatable || (await this.isOpen(wait)))) answer = await answerOf(tool, wait);
    if (answer) {
      this.answers.set(wait.id, answer);
      await this.client.answerWait(wait.runId, wait.id, answer);
    }
    store("localStorage", markOf(wait), undefined);
  }

  private async isOpen({ runId, id }: Wait) {
    return (await this.client.getRun(runId, { steps: false })).waits.some((wait) => wait.id === id);
  }

  private toolFor({ runBy, canAnswer, toolName }: Wait) {
    const handlers = this.handlers() ?? {};
    return runBy === "user" && canAnswer && Object.hasOwn(handlers, toolName) ? handlers[toolName] : undefined;
  }

  private set(wait: Wait, state: CallState) {
    this.calls.set(wait.id, state);
    this.onChange();
  }
}

function markOf(wait: Wait): string {
  return `eli.started.${wait.id}`;
}

async function answerOf(tool: BrowserTool, wait: Wait): Promise<Answer> {
  try {
    return { output: JSON.parse(JSON.stringify((await tool.run(wait.input, wait)) ?? "Done.")) as Json };
  } catch (thrown) {
    return { error: asError(thrown).message || "The tool failed.", outcomeUnknown: !(thrown instanceof EliToolError) };
  }
}
