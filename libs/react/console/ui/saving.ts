/** Writes that hold only if the thing is as it was read, and that tell a lost reply from somebody else's change. */

import { type AgentsClient, EliError } from "../../src/agents.js";
import { isOutage } from "../../src/client/backoff.js";
import { isObject, sameJson } from "../../src/client/json.js";
import { readTagged } from "./reading.js";

// The writes that got no reply, by route and tag. A person may try one again much later.
const unanswered = new Set<string>();

export function hasCode(error: unknown, code: string): boolean {
  return error instanceof EliError && error.code === code;
}

/** Without the tag of a `base`, it succeeds only if there is no such thing. */
export async function save<Reply>(
  client: AgentsClient,
  method: "PUT" | "PATCH",
  route: string,
  body: unknown,
  base: { etag: string | null } | undefined,
): Promise<Reply> {
  const write = `${route} ${base?.etag}`;
  const noteIfLost = (error: unknown) => isOutage(error) && unanswered.add(write);
  const send = (etag: string | null | undefined) => {
    const headers: Record<string, string> = etag ? { "If-Match": etag } : { "If-None-Match": "*" };
    return client.request<Reply>(method, route, { body, headers, onRetry: noteIfLost });
  };
  const taken = `"${route.split("/").at(-1)}" exists already. Choose another name, or open that one to change it.`;
  // After a lost reply, only this tells a thing that was there before from one that this write has made.
  if (!base && !unanswered.has(write) && (await exists(client, route))) throw new Error(taken);
  try {
    const reply = await send(base?.etag);
    unanswered.delete(write);
    return reply;
  } catch (cause) {
    noteIfLost(cause);
    if (!hasCode(cause, "precondition_failed")) throw cause;
    if (!unanswered.delete(write)) {
      throw new Error(base ? "Nothing was saved, because it has changed since you began." : taken, { cause });
    }
    // What is never read back, such as a secret, may not be ours yet, so the write is made once more.
    const now = await readTagged<object>(client, route);
    if (isObject(body) && Object.keys(body).some((name) => name in now) && shows(now, body)) return send(now.etag);
    const doubt = "A reply was lost, and this has changed since, by your save or somebody else's. Check it.";
    throw new Error(doubt, { cause });
  }
}

async function exists(client: AgentsClient, route: string): Promise<boolean> {
  try {
    await client.request("GET", route);
    return true;
  } catch (error) {
    if (hasCode(error, "not_found")) return false;
    throw error;
  }
}

/** Whether the thing has what was sent, as far as it shows that. It may have more. */
function shows(thing: unknown, sent: unknown): boolean {
  if (!isObject(thing) || !isObject(sent)) return sent === undefined || sameJson(thing, sent);
  return Object.entries(sent).every(([name, value]) => !(name in thing) || shows(thing[name], value));
}

/** What is gone already, as after a lost reply, counts as deleted. */
export async function remove(
  client: AgentsClient,
  route: string,
  { etag, query }: { etag?: string | null; query?: Record<string, string | boolean> } = {},
): Promise<void> {
  try {
    await client.request("DELETE", route, { query, headers: etag ? { "If-Match": etag } : {} });
  } catch (cause) {
    if (hasCode(cause, "not_found")) return;
    if (!hasCode(cause, "precondition_failed")) throw cause;
    if (await exists(client, route))
      throw new Error("Nothing was done, because it has changed meanwhile. Close this and look again.", { cause });
  }
}
