/** A decision that was made, as people read it. */

import type { Approval } from "../client/types.js";
import { sameJson } from "../client/same-json.js";
import { shortId } from "./format.js";

/** Whoever decides may give any `actor`, so the key or the user is named as well. */
export function deciderOf({ actor, decidedBy }: Approval): string | null {
  const holder = decidedBy?.replace(/:(.*)/, (_, id: string) => ` ${shortId(id)}`) ?? null;
  return actor && holder ? `${actor} (${holder})` : (actor ?? holder);
}

export function wasEdited({ input, decidedInput }: Approval): boolean {
  return !!decidedInput && !sameJson(input, decidedInput);
}
