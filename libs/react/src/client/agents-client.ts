/** The headless client. It needs no React, and works wherever there is `fetch`. */

import { streamFrames, type StreamOptions } from "./stream.js";
import {
  type ClientOptions,
  type Method,
  newIdempotencyKey,
  path,
  type RequestOptions,
  Transport,
} from "./transport.js";
import type { Decision, Feedback, NewFeedback, Frame, Page, Run, NewRun, RunWithSteps, Step } from "./types.js";

interface Abortable {
  signal?: AbortSignal;
}

interface GetRunOptions extends Abortable {
  /** Seconds, up to 60, to wait first for the run to end or suspend. */
  wait?: number;
}

export interface AgentsClient {
  /** Without an `idempotencyKey` it makes one up, so that its own repeats start one run. */
  createRun(agent: string, request: NewRun, options?: Abortable & { idempotencyKey?: string }): Promise<Run>;
  getRun(runId: string, options?: GetRunOptions & { steps?: true }): Promise<RunWithSteps>;
  getRun(runId: string, options: GetRunOptions & { steps: boolean }): Promise<Run>;
  listSteps(runId: string, options?: Abortable & { limit?: number; cursor?: string }): Promise<Page<Step>>;
  /** The stored steps and then new ones, up to a closing frame. It reconnects by itself and repeats nothing. */
  streamRun(runId: string, options?: StreamOptions): AsyncGenerator<Frame, void>;
  cancelRun(runId: string, options?: Abortable): Promise<Run>;
  resolveApproval(runId: string, decision: Decision, options?: Abortable): Promise<Run>;
  recordFeedback(runId: string, feedback: NewFeedback, options?: Abortable): Promise<Feedback>;
  /** Any other route, by its path under `/api/v1`. */
  request<Reply>(method: Method, path: string, options?: RequestOptions): Promise<Reply>;
}

export function createAgentsClient(options: ClientOptions): AgentsClient {
  const transport = new Transport(options);
  return {
    createRun: async (agent, body, { signal, idempotencyKey = newIdempotencyKey() } = {}) =>
      transport.request("POST", path`/agents/${agent}/runs`, { body, idempotencyKey, signal }),
    getRun: async (runId: string, { signal, ...query }: GetRunOptions & { steps?: boolean } = {}) =>
      transport.request<RunWithSteps>("GET", path`/runs/${runId}`, { query, signal }),
    listSteps: async (runId, { signal, ...query } = {}) =>
      transport.request("GET", path`/runs/${runId}/steps`, { query, signal }),
    streamRun: (runId, options = {}) => streamFrames(transport, runId, options),
    cancelRun: async (runId, { signal } = {}) =>
      transport.request("POST", path`/runs/${runId}/cancel`, { signal }, true),
    resolveApproval: async (runId, body, { signal } = {}) =>
      transport.request("POST", path`/runs/${runId}/approve`, { body, signal }),
    recordFeedback: async (runId, body, { signal } = {}) =>
      transport.request("POST", path`/runs/${runId}/feedback`, { body, signal }),
    request: (method, path, options) => transport.request(method, path, options),
  };
}
