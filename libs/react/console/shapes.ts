/** The API's shapes beyond runs, as far as the console reads them. */

import type { Feedback, Json } from "../src/agents.js";

export interface CurrentKey {
  id: string;
  scopes: string[];
  workspaceId: string;
  workspaceName: string;
}

export interface AgentConfig {
  systemPrompt: string;
  [setting: string]: Json;
}

export interface Agent {
  slug: string;
  name: string;
  description: string;
  capabilityLock: string[] | null;
  currentVersion: number | null;
  latestVersion: number;
  version: number;
  config: AgentConfig | null;
  updatedAt: string;
}

export interface AgentVersion {
  version: number;
  config: AgentConfig;
  current: boolean;
  createdAt: string;
}

export interface Document {
  id: string;
  path: string;
  title: string;
  source: string | null;
  authority: string | null;
  lifecycle: string | null;
  revision: number;
  format: string;
  characters: number;
  chunkCount: number;
  updatedAt: string;
}

export interface Chunk {
  docId: string;
  chunkId: string;
  path: string;
  title: string;
  heading: string | null;
  text: string;
}

export interface Usage {
  activeRuns: number;
  maxActiveRuns: number;
  month: string;
  spentUsd: number;
  heldUsd: number;
  monthlySpendUsd: number;
  months: { month: string; spentUsd: number }[];
}

interface Failure {
  code: string;
  message: string;
}

export interface Schedule {
  name: string;
  agent: string;
  input: string;
  cron: string;
  description: string;
  timezone: string;
  subject: string | null;
  visibleToSubject: boolean;
  metadata: Record<string, string>;
  jitterSeconds: number;
  paused: boolean;
  nextTimes: string[];
  retrying: { attempts: number; error: Failure } | null;
}

export interface ScheduleTick {
  scheduledFor: string;
  status: string;
  runId: string | null;
  runStatus: string | null;
  error: Failure | null;
  attempts: number;
  missedSince: string | null;
}

export interface Webhook {
  name: string;
  url: string;
  events: string[];
  updatedAt: string;
}

export interface Delivery {
  id: string;
  type: string;
  runId: string | null;
  status: string;
  error: string | null;
  attempts: { startedAt: string; durationMs: number; statusCode: number | null; error: string | null }[];
  nextAttemptAt: string | null;
  createdAt: string;
}

export interface FeedbackEntry extends Feedback {
  agent: string;
  agentVersion: number;
}

export interface FeedbackSum {
  version: number;
  runs: number;
  counts: Record<string, number | undefined>;
}

export interface GoldenSet {
  name: string;
  description: string;
  caseCount: number;
  updatedAt: string;
}

export interface GoldenCase {
  name: string;
  input: string;
  expect: Record<string, Json>;
  sourceRunId: string | null;
}

export interface EvalVersion {
  version: number;
  cases: number;
  pending: number;
  passed: number;
  failed: number;
  errors: number;
  skipped: number;
  modelJudged: number;
  regressions: number;
  improvements: number;
  passRate: number | null;
  costUsd: number;
  judgeCostUsd: number;
  latencyP50Ms: number | null;
  latencyP95Ms: number | null;
}

export interface Eval {
  id: string;
  set: string;
  agent: string;
  status: string;
  waitingFor: string | null;
  error: Failure | null;
  regressed: boolean;
  versions: EvalVersion[];
  createdAt: string;
}

export interface EvalResult {
  version: number;
  status: string;
  change: string | null;
  runId: string | null;
  answer: string | null;
  checks: { kind: string; expected: string; passed: boolean; detail: string | null; modelJudged: boolean }[];
  modelJudged: boolean;
  error: string | null;
}

export interface EvalCase {
  name: string;
  input: string;
  results: EvalResult[];
}
