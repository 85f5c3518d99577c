"use client";

import { useEffect, useMemo, useSyncExternalStore } from "react";

import { type ChatOptions, type ChatState, ThreadStore } from "../chat/thread-store.js";
import type { File as StoredFile, Wait } from "../client/types.js";
import { useEliClient } from "./provider.js";
import { useStable } from "./use-stable.js";

export interface Chat extends ChatState {
  /** Answers the open question, steers the run under way, or starts a turn. It never throws. */
  send: (text: string, attachments?: StoredFile[]) => void;
  /** Answers one question, by its item's `wait`. */
  answer: (wait: Wait, text: string) => void;
  /** These two take the key of a message that has failed. */
  resend: (key: string) => void;
  discard: (key: string) => void;
  upload: (file: File) => Promise<StoredFile>;
  /** These two settle a call whose state is `asking`. `runTool` also tries one again that has `failed`. */
  runTool: (wait: Wait) => void;
  declineTool: (wait: Wait) => void;
  cancel: () => void;
  loadEarlier: () => void;
  /** Reads the latest turns again, and follows any run that was lost. */
  refresh: () => void;
}

export function useEliChat(options: ChatOptions): Chat {
  const { agent, threadId, subject } = options;
  const client = useEliClient();
  const latest = useStable(() => options);
  const store = useMemo(
    () => new ThreadStore(client, { agent, threadId, subject }, latest),
    [client, agent, threadId, subject, latest],
  );
  const snapshot = () => store.state;
  const state = useSyncExternalStore(store.subscribe, snapshot, snapshot);

  // No stream tells of a turn that was started elsewhere.
  useEffect(() => {
    const catchUp = () => document.hidden || store.refresh();
    document.addEventListener("visibilitychange", catchUp);
    window.addEventListener("online", catchUp);
    return () => {
      document.removeEventListener("visibilitychange", catchUp);
      window.removeEventListener("online", catchUp);
    };
  }, [store]);

  return useMemo(() => {
    const { send, answer, resend, discard, cancel, loadEarlier, refresh, tools } = store;
    return {
      ...{ ...state, send, answer, resend, discard, cancel, loadEarlier, refresh },
      upload: (file) => client.uploadFile(file, { subject }),
      runTool: (wait) => tools.run(wait),
      declineTool: (wait) => tools.decline(wait),
    };
  }, [state, store, client, subject]);
}
