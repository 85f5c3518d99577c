/** The API's shapes. Replies may gain fields, and codes, triggers and reasons may gain values. */

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };

export interface Page<Item> {
  items: Item[];
  nextCursor: string | null;
}

export type RunStatus =
  "queued" | "running" | "suspended" | "succeeded" | "budget_exceeded" | "failed" | "cancelled" | "interrupted";

export function isActive(status: RunStatus): boolean {
  return status === "queued" || status === "running" || status === "suspended";
}

export interface Citation {
  ref: number;
  docId: string;
  chunkId: string | null;
  title: string;
  quote: string;
}

/** A call of a tool that is not read-only. */
export interface Effect {
  callId: string;
  toolName: string;
  status: "done" | "failed" | "not_run" | "unknown";
}

/** The earlier call that an approval's call would repeat. One that is `not_run` may still be made. */
export interface Repeated {
  runId: string;
  status: Effect["status"];
}

export interface PendingApproval {
  id: string;
  callId: string;
  toolName: string;
  input: Json;
  /** `review`, `repeat`, or `outcome_unknown` when the call may already have taken effect. */
  reason: string;
  repeats: Repeated | null;
  expiresAt: string;
  canDecide: boolean;
}

export interface Approval extends PendingApproval {
  runId: string;
  agent: string;
  subject: string | null;
  status: string;
  /** The arguments that ran. Null unless it was allowed. */
  decidedInput: Json;
  decidedBy: string | null;
  actor: string | null;
  note: string | null;
  createdAt: string;
  decidedAt: string | null;
}

export interface Run {
  id: string;
  agent: string;
  agentVersion: number;
  configHash: string;
  model: string | null;
  status: RunStatus;
  stalled: boolean;
  trigger: string;
  input: string;
  metadata: Record<string, string>;
  /** What a browser sent as `metadata`. */
  clientMetadata: Record<string, string>;
  subject: string | null;
  visibleToSubject: boolean;
  threadId: string | null;
  forkedFrom: string | null;
  answer: string | null;
  output: Json;
  citations: Citation[];
  error: { code: string; message: string } | null;
  budgets: { maxSteps: number; maxTokens: number; maxCostUsd: number; maxWallClockMs: number };
  budgetExceeded: string | null;
  pendingApproval: PendingApproval | null;
  effects: Effect[];
  stepCount: number;
  tokensIn: number;
  tokensOut: number;
  costUsd: number;
  costEstimated: boolean;
  createdAt: string;
  startedAt: string | null;
  finishedAt: string | null;
  /** When a restore put it in doubt: it may have done more than its steps and effects say. */
  restoredAt: string | null;
}

export interface Step {
  index: number;
  kind: "model_call" | "tool_call" | "mcp_call" | "guardrail" | "approval" | "retry";
  name: string;
  callId: string | null;
  status: "ok" | "error" | "denied" | "cancelled";
  input: Json;
  output: Json;
  tokensIn: number;
  tokensOut: number;
  costUsd: number;
  costEstimated: boolean;
  latencyMs: number;
  inherited: boolean;
  /** The model was shown only part of the output. */
  truncated: boolean;
  createdAt: string;
}

export interface RunWithSteps extends Run {
  steps: Step[];
}

export interface RunRequest {
  input: string;
  version?: number;
  trigger?: "api" | "ui";
  metadata?: Record<string, string>;
  subject?: string;
  /** Lets the subject's tokens reach the run. Always true for a run that a token starts. */
  visibleToSubject?: boolean;
  threadId?: string;
  /** Adds live tokens to the run's stream. */
  deltas?: boolean;
}

export interface Decision {
  approvalId: string;
  decision: "allow" | "deny" | "resolve";
  /** With `allow`, replaces the call's arguments. */
  input?: Json;
  /** With `resolve`, the result to record without running the tool. */
  output?: Json;
  note?: string;
  actor?: string;
}

export interface FeedbackRequest {
  kind: "thumbs_up" | "thumbs_down" | "correction" | "bad_citation" | "flag";
  comment?: string;
  stepIndex?: number;
}

export interface Feedback {
  id: string;
  runId: string;
  kind: FeedbackRequest["kind"];
  comment: string | null;
  stepIndex: number | null;
  createdAt: string;
}

export interface ModelCallFrame {
  type: "model_call";
  index: number;
  name: string;
  status: Step["status"];
  /** `turn` and `wrap_up` speak to the caller. The others are Ports' own calls, and have no text. */
  purpose: string;
  text: string;
  toolCalls: { callId: string; name: string; input: Json }[];
  tokensIn: number;
  tokensOut: number;
  costUsd: number;
}

export interface ToolCallFrame {
  type: "tool_call";
  index: number;
  callId: string;
  name: string;
  status: Step["status"];
  /** Null for an end-user token, as is `output`. */
  input: Json;
  output: Json;
  truncated: boolean;
}

export interface DeltaFrame {
  type: "delta";
  index: number;
  attempt: number;
  /** In code points. */
  offset: number;
  text: string;
}

export interface SuspendedFrame extends Omit<PendingApproval, "id"> {
  type: "suspended";
  approvalId: string;
}

export interface FinalFrame {
  type: "final";
  status: RunStatus;
  answer: string;
  output: Json;
  citations: Citation[];
  budgetExceeded: string | null;
  tokensIn: number;
  tokensOut: number;
  costUsd: number;
  effects: Effect[];
}

export interface ErrorFrame {
  type: "error";
  status: RunStatus;
  code: string;
  message: string;
  effects: Effect[];
}

export type StepFrame = ModelCallFrame | ToolCallFrame;

/** A newer server may send other types too. Pass over those that you do not know. */
export type Frame = StepFrame | DeltaFrame | SuspendedFrame | FinalFrame | ErrorFrame;
