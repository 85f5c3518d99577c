import type { ChatItem } from "../chat/items.js";
import type { Chat } from "../hooks/use-chat.js";
import { ApprovalPanel } from "./approval-panel.js";
import { Attachments } from "./attachments.js";
import { type RunLinkProps, UnknownEffects } from "./effects.js";
import { classes } from "./format.js";
import { JsonBlock } from "./json-block.js";
import { Draft, Markdown } from "./markdown.js";
import { ErrorNotice, Notice } from "./notice.js";
import { type CitationProps, Outcome } from "./outcome.js";
import { Choices } from "./question.js";
import { WaitNotice } from "./wait-notice.js";

interface Props<Type = ChatItem["type"]> extends CitationProps, RunLinkProps {
  item: Extract<ChatItem, { type: Type }>;
  chat: Chat;
}

export function ChatEntry({ item, chat, citationHref, runHref }: Props) {
  switch (item.type) {
    case "user":
      return <UserMessage item={item} chat={chat} />;
    case "assistant":
      // A screen reader would announce each token. It gets the whole reply once that is stored.
      return item.writing ? (
        <div key="writing" className="eli-reply eli-draft" aria-live="off">
          <Draft text={item.text} />
        </div>
      ) : (
        <div className="eli-reply">
          <Speaker name="Assistant" />
          <Markdown text={item.text} />
        </div>
      );
    case "question": {
      const { wait } = item;
      return (
        <div className="eli-reply">
          <Speaker name="Assistant" />
          <Markdown text={item.text} />
          {wait && <Choices choices={item.choices} onChoose={(choice) => chat.answer(wait, choice)} />}
        </div>
      );
    }
    case "approval":
      return <ApprovalPanel runId={item.runId} approval={item.approval} waiting={item.open} runHref={runHref} />;
    case "wait":
      return <OpenWait item={item} chat={chat} />;
    case "ending":
      return (
        <div className="eli-reply">
          <UnknownEffects effects={item.ending.effects} />
          {item.ending.type === "final" && <Speaker name="Assistant" />}
          <Outcome ending={item.ending} citationHref={citationHref} />
        </div>
      );
  }
}

function Speaker({ name }: { name: string }) {
  return <span className="eli-speaker">{name}: </span>;
}

function UserMessage({ item: { key, text, attachments, state, error }, chat }: Props<"user">) {
  const actions = (
    <div className="eli-actions">
      <button type="button" className="eli-button" onClick={() => chat.discard(key)}>
        Discard
      </button>
      <button type="button" className="eli-button" onClick={() => chat.resend(key)}>
        Send again
      </button>
    </div>
  );
  return (
    <div className={classes("eli-said", state !== "accepted" && "eli-said-unsent")} aria-live="off">
      <Speaker name="You" />
      <Attachments files={attachments} pictures />
      <p>{text}</p>
      {error && (
        <Notice tone="bad" action={actions}>
          Not sent. {error.message}
        </Notice>
      )}
    </div>
  );
}

function OpenWait({ item: { wait, call }, chat }: Props<"wait">) {
  if (!call) return <WaitNotice wait={wait} />;
  if (call.state === "failed") return <ErrorNotice error={call.error} onRetry={() => chat.runTool(wait)} />;
  const name = <code>{wait.toolName}</code>;
  if (call.state === "running") return <p className="eli-working">Running {name}</p>;
  return (
    <div className="eli-approval" role="group" aria-label={`Call of ${wait.toolName}`}>
      <p>
        <strong>Run {name} here?</strong> It may already have run, in another tab or before this page was loaded.
      </p>
      <JsonBlock value={wait.input} />
      <div className="eli-actions">
        <button type="button" className="eli-button" onClick={() => chat.declineTool(wait)}>
          Skip
        </button>
        <button type="button" className="eli-button" onClick={() => chat.runTool(wait)}>
          Run
        </button>
      </div>
    </div>
  );
}
