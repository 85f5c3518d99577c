import { expect, test } from "vitest";

import { type ClientOptions, createAgentsClient, type StreamOptions } from "../src/agents.js";
import { event, fakePorts, problem, skipWaits, stream } from "./fake-ports.js";

skipWaits();

const step = (index: number) => event({ type: "tool_call", index });
const approval = event({ type: "suspended", approvalId: "g" });
const final = event({ type: "final" });

async function read(options: ClientOptions, streamOptions?: StreamOptions) {
  const seen = [];
  for await (const frame of createAgentsClient(options).streamRun("r", streamOptions)) {
    seen.push("index" in frame ? frame.index : frame.type);
  }
  return seen;
}

test("frames survive being cut at every byte, with comments and CRLF between them", async () => {
  const frame = { type: "final", answer: "naïve 📦\n\ndata: not a frame" };
  const bytes = new TextEncoder().encode(`: ping\r\n\r\nid: 3\r\ndata:${JSON.stringify(frame)}\r\n\r\n`);
  const ports = fakePorts(stream([...bytes].map((byte) => Uint8Array.of(byte))));
  expect((await createAgentsClient(ports.options).streamRun("r").next()).value).toEqual(frame);
});

test("a stream that breaks is picked up after its last whole step, and nothing comes twice", async () => {
  const ports = fakePorts(
    stream([step(0), step(2), step(3).slice(0, -4)]),
    new TypeError("fetch failed"),
    problem(503, "unavailable"),
    stream([step(2), step(3), approval]),
    stream([approval, event({ type: "from_the_future" }), step(5), final]),
  );
  expect(await read(ports.options, { follow: true })).toEqual([0, 2, 3, "suspended", "from_the_future", 5, "final"]);
  expect(ports.headers("Last-Event-ID")).toEqual([null, "2", "2", "2", "3"]);
});

test("without follow, an approval closes the stream and its connection", async () => {
  const ports = fakePorts(stream([approval], "stay"));
  expect(await read(ports.options, { after: 0 })).toEqual(["suspended"]);
  expect(ports.headers("Last-Event-ID")).toEqual(["0"]);
  expect(ports.requests[0]!.signal.aborted).toBe(true);
});

test("a silent connection is replaced", async () => {
  const ports = fakePorts(stream([step(0)], "stay"), stream([final]));
  expect(await read(ports.options)).toEqual([0, "final"]);
  expect(ports.times[1]! - ports.times[0]!).toBeGreaterThanOrEqual(45_000);
});

test("a token that expires in mid-stream is replaced", async () => {
  const tokens = ["old", "new"];
  const ports = fakePorts(stream([step(0)]), problem(401, "unauthenticated"), stream([final]));
  expect(await read({ ...ports.options, getToken: () => tokens.shift()! })).toEqual([0, "final"]);
  expect(ports.headers("Authorization").at(-1)).toBe("Bearer new");
});

test("an abort ends the iteration quietly, and nothing reconnects", async () => {
  const reader = new AbortController();
  const ports = fakePorts(stream([step(0)], "stay"), stream([final]));
  setTimeout(() => reader.abort(), 1000);
  expect(await read(ports.options, { signal: reader.signal })).toEqual([0]);
  expect(ports.requests).toHaveLength(1);
});

test.each([
  ["not_found", [problem(404, "not_found")]],
  ["bad_response", [new Response("<html>")]],
  ["bad_response", [stream(["data: {\n\n"])]],
  ["unreachable", [stream([step(0)]), ...Array.from({ length: 25 }, () => new TypeError("fetch failed"))]],
])("it gives up with %s", async (code, replies) => {
  const ports = fakePorts(...replies);
  await expect(read(ports.options)).rejects.toMatchObject({ code });
  expect(ports.requests).toHaveLength(replies.length);
});

test("a message is a step, and a set of waits is announced once and closes a stream that does not follow", async () => {
  const said = event({ type: "message", index: 0 });
  const waiting = event({ type: "waiting", waits: [{ id: "w" } as never] });
  const replies = [
    stream([said, waiting]),
    stream([said, waiting, event({ type: "final" })]),
    stream([waiting], "stay"),
  ];
  const client = createAgentsClient(fakePorts(...replies).options);
  const types: string[] = [];
  for (const follow of [true, false]) for await (const { type } of client.streamRun("r", { follow })) types.push(type);
  expect(types).toEqual(["message", "waiting", "final", "waiting"]);
});
