// Each component's own module says "use client". This one does not, so that server code can call the client.

export { type BrowserTool, EliToolError } from "./chat/browser-tools.js";
export type { ChatItem } from "./chat/items.js";
export type { ChatOptions } from "./chat/thread-store.js";
export { type AgentsClient, createAgentsClient } from "./client/agents-client.js";
export { EliError } from "./client/error.js";
export type { StreamOptions } from "./client/stream.js";
export type { ClientOptions, RequestOptions } from "./client/transport.js";
export type * from "./client/types.js";
export { EliAgentRunner, type EliAgentRunnerProps, EliAgentRunner as EliAgents } from "./components/agent-runner.js";
export { EliChat, type EliChatProps } from "./components/chat.js";
export { EliRunDetail, type EliRunDetailProps } from "./components/run-detail.js";
export { EliProvider, type EliProviderProps } from "./hooks/provider.js";
