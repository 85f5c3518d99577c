// @vitest-environment happy-dom

import { act, cleanup, renderHook, waitFor } from "@testing-library/react";
import { type ReactNode, StrictMode } from "react";
import { afterEach, expect, test, vi } from "vitest";

import { type BrowserTool, type Chat, EliProvider, EliToolError, useEliChat } from "../src/index.js";
import { event, problem } from "./fake-ports.js";

afterEach(() => {
  cleanup();
  sessionStorage.clear();
  localStorage.clear();
});

type Fields = Record<string, unknown>;

function turn(id: string, input: string, fields: Fields = {}) {
  const usual = { status: "running", stepCount: 0, attachments: [], messages: [], waits: [], createdAt: "2026-01-01" };
  return { ...usual, id, input, ...fields };
}

const reply = (index: number, text: string, ...toolCalls: Fields[]) => ({
  ...{ type: "model_call", status: "ok", purpose: "turn" },
  ...{ index, text, toolCalls },
});
const message = (index: number, text: string) => ({ type: "message", index, text, attachments: [] });
const CALL = { id: "w", runId: "r", callId: "c", kind: "tool_result", runBy: "user", toolName: "pay", canAnswer: true };

/** A thread that any number of pages can open. POSTs get the queued `replies`. */
function fakeThread(...turns: ReturnType<typeof turn>[]) {
  const frames = new Map<string, string[]>();
  const readers: { runId: string; write: (text: string) => void }[] = [];
  const posts: { route: string; key: string | null; body: Fields }[] = [];
  const replies: (Fields | Response | Error)[] = [];
  const fetch: typeof globalThis.fetch = async (url, init) => {
    const request = new Request(url, init);
    const { pathname, searchParams } = new URL(request.url);
    const runId = pathname.split("/")[4]!;
    if (request.method === "POST") {
      const route = pathname.replace("/api/v1", "");
      posts.push({ route, key: request.headers.get("Idempotency-Key"), body: (await request.json()) as Fields });
      const next = replies.shift() ?? turns.at(-1);
      if (next instanceof Error) throw next;
      return next instanceof Response ? next : Response.json(next);
    }
    if (pathname.includes("/threads/")) {
      const [start, limit] = [Number(searchParams.get("cursor")), Number(searchParams.get("limit"))];
      const nextCursor = start + limit < turns.length ? `${start + limit}` : null;
      const items = turns.toReversed().slice(start, start + limit);
      return turns.length ? Response.json({ items, nextCursor }) : problem(404, "not_found");
    }
    if (!pathname.endsWith("/stream")) return Response.json(turns.find(({ id }) => id === runId));
    const body = new ReadableStream<Uint8Array>({
      start(controller) {
        const write = (text: string) => request.signal.aborted || controller.enqueue(new TextEncoder().encode(text));
        frames.get(runId)?.forEach(write);
        readers.push({ runId, write });
      },
    });
    return new Response(body, { headers: { "Content-Type": "text/event-stream" } });
  };
  const emit = (runId: string, ...more: (Fields & { type: string })[]) => {
    frames.set(runId, [...(frames.get(runId) ?? []), ...more.map(event)]);
    for (const reader of readers) if (reader.runId === runId) reader.write(more.map(event).join(""));
  };
  const wrapper = ({ children }: { children: ReactNode }) => (
    <StrictMode>
      <EliProvider baseUrl="http://ports.test" apiKey="key" fetch={fetch} maxRetries={0}>
        {children}
      </EliProvider>
    </StrictMode>
  );
  const open = async (handlers?: Record<string, BrowserTool>) => {
    const page = renderHook(() => useEliChat({ agent: "a", threadId: "t", handlers }), { wrapper });
    await waitFor(() => expect(page.result.current.status).not.toBe("loading"));
    const lines = () => page.result.current.items.map(lineOf);
    return {
      close: page.unmount,
      chat: () => page.result.current,
      send: (text: string) => act(() => page.result.current.send(text)),
      shows: (...expected: string[]) => waitFor(() => expect(lines()).toEqual(expected)),
    };
  };
  return { turns, posts, replies, emit, open };
}

function lineOf(item: Chat["items"][number]): string {
  if (item.type === "user") return item.state === "accepted" ? `> ${item.text}` : `> ${item.text} (${item.state})`;
  if (item.type === "question") return `${item.text}${item.wait ? " (open)" : ""}`;
  if (item.type === "wait") return `${item.wait.toolName} (${item.call?.state})`;
  if (item.type === "ending") return item.ending.type === "final" ? item.ending.answer : item.ending.code;
  return item.type === "assistant" ? item.text : item.type;
}

test("a message whose reply was lost is sent again under the same key, and shows once", async () => {
  const thread = fakeThread();
  const page = await thread.open();
  thread.replies.push(new TypeError("fetch failed"), turn("r", "Hi."));
  page.send(" Hi. ");
  await page.shows("> Hi. (failed)");
  act(() => page.chat().resend(page.chat().items[0]!.key));
  await page.shows("> Hi.");
  expect(thread.posts[0]).toMatchObject({ key: expect.any(String) as string, body: { onBusy: "steer" } });
  expect(thread.posts[1]).toEqual(thread.posts[0]);
});

test("the same steering message twice shows twice, through a reload and as its steps arrive", async () => {
  const thread = fakeThread(turn("r", "Hi."));
  const before = await thread.open();
  before.send("Hi.");
  before.send("Hi.");
  await before.shows("> Hi.", "> Hi.", "> Hi.");
  before.close();
  const page = await thread.open();
  await page.shows("> Hi.", "> Hi.", "> Hi.");
  thread.emit("r", reply(0, "Hello."), message(1, "Hi."));
  await page.shows("> Hi.", "Hello.", "> Hi.", "> Hi.");
  thread.emit("r", message(2, "Hi."), reply(3, "Yes?"));
  await page.shows("> Hi.", "Hello.", "> Hi.", "> Hi.", "Yes?");
});

test("a message that its run had no budget for moves to the run that continues it", async () => {
  const thread = fakeThread(turn("r", "Hi."));
  const page = await thread.open();
  const next = turn("next", "More.", { createdAt: "2026-01-02" });
  thread.turns.splice(0, 1, turn("r", "Hi.", { status: "budget_exceeded", continuedIn: "next" }), next);
  thread.emit("next", reply(0, "Here is more."));
  thread.emit("r", message(0, "More."), { type: "final", answer: "Out of steps." });
  await page.shows("> Hi.", "Out of steps.", "> More.", "Here is more.");
});

test("typing answers the open question, and becomes a message if that has closed", async () => {
  const thread = fakeThread(turn("r", "Hi."));
  const page = await thread.open();
  const asking = reply(0, "", { callId: "c", name: "ask_user", input: { question: "Which?" } });
  thread.emit("r", asking, { type: "waiting", waits: [{ ...CALL, kind: "question", runBy: null }] });
  await page.shows("> Hi.", "Which? (open)");
  thread.replies.push(problem(409, "invalid_state"));
  page.send("That one.");
  await page.shows("> Hi.", "Which? (open)", "> That one.");
  expect(thread.posts).toMatchObject([
    { route: "/runs/r/waits/w", body: { output: "That one." } },
    { route: "/agents/a/runs", body: { input: "That one." } },
  ]);
});

test("earlier turns load a page at a time, in order", async () => {
  const days = Array.from({ length: 25 }, (_, day) => day);
  const ended = (day: number) => ({ status: "succeeded", answer: `A${day}`, createdAt: new Date(2026, 0, day) });
  const page = await fakeThread(...days.map((day) => turn(`r${day}`, `Q${day}`, ended(day)))).open();
  const lines = days.flatMap((day) => [`> Q${day}`, `A${day}`]);
  await page.shows(...lines.slice(10));
  act(page.chat().loadEarlier);
  await page.shows(...lines);
  expect(page.chat().hasEarlier).toBe(false);
});

async function startedWith(pay: BrowserTool) {
  const thread = fakeThread();
  const page = await thread.open({ pay });
  thread.turns.push(turn("r", "Pay.", { status: "queued", waits: [CALL] }));
  page.send("Pay.");
  await page.shows("> Pay.");
  return { thread, page, call: () => thread.emit("r", { type: "waiting", waits: [CALL] }) };
}

test("a side effect runs in the page that started the run, and another tab or a reload asks first", async () => {
  const pay = { run: vi.fn(() => new Promise(() => undefined)) };
  const { thread, page, call } = await startedWith(pay);
  const other = await thread.open({ pay });
  call();
  await other.shows("> Pay.", "pay (asking)");
  await waitFor(() => expect(pay.run).toHaveBeenCalled());
  page.close();
  // Another device has none of this one's storage.
  localStorage.clear();
  const reloaded = await thread.open({ pay });
  await reloaded.shows("> Pay.", "pay (asking)");
  act(() => reloaded.chat().declineTool(CALL as never));
  await waitFor(() => expect(thread.posts[1]?.body).toMatchObject({ outcomeUnknown: true }));
  expect(pay.run).toHaveBeenCalledOnce();
});

test("a result that did not reach Ports is sent again, and the tool is not run again", async () => {
  const pay = { run: vi.fn(() => ({ paid: 5 })) };
  const { thread, page, call } = await startedWith(pay);
  thread.replies.push(new TypeError("fetch failed"));
  call();
  await page.shows("> Pay.", "pay (failed)");
  act(() => page.chat().runTool(CALL as never));
  await waitFor(() => expect(thread.posts[2]?.body).toEqual({ output: { paid: 5 } }));
  expect(pay.run).toHaveBeenCalledOnce();
});

test.each([
  [new EliToolError("No card."), false],
  [new Error("No card."), true],
])("a repeatable tool runs in any page, and after %o its outcome is unknown: %s", async (error, outcomeUnknown) => {
  const thread = fakeThread(turn("r", "Pay."));
  thread.emit("r", { type: "waiting", waits: [CALL] });
  await thread.open({ pay: { repeatable: true, run: () => Promise.reject(error) } });
  await waitFor(() => expect(thread.posts).toMatchObject([{ body: { error: "No card.", outcomeUnknown } }]));
});
