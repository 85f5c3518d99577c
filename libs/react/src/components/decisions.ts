/** A decision that was made, as people read it. */

import type { Approval } from "../client/types.js";
import { sameJson } from "../client/json.js";
import { shortId } from "./format.js";

/** Whoever decides may give any `actor`, so the key or the user is named as well. */
export function deciderOf({ actor, decidedByName }: Approval): string | null {
  const holder = decidedByName ? nameOf(decidedByName) : null;
  return actor && holder ? `${actor} (${holder})` : (actor ?? holder);
}

/** The API gives the id in place of the name of a key that has been revoked, or of a user who is gone. */
export function nameOf(name: string): string {
  return name.replace(
    /^(key|user):([0-9a-f-]{36})$/,
    (_, kind: string, id: string) => `a former ${kind}, ${shortId(id)}`,
  );
}

export function wasEdited({ input, decidedInput }: Approval): boolean {
  return !!decidedInput && !sameJson(input, decidedInput);
}
