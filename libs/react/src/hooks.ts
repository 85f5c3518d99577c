"use client";

export { EliProvider, type EliProviderProps, useEliClient } from "./hooks/provider.js";
export { type Chat, useEliChat } from "./hooks/use-chat.js";
export { type Mutation, type MutationOptions, useEliMutation } from "./hooks/use-mutation.js";
export { type Query, type QueryOptions, useEliQuery } from "./hooks/use-query.js";
