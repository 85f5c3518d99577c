/** Compares JSON, and reads the JSON that a person has typed. */

import { asError } from "./error.js";
import type { Json } from "./types.js";

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The order of an object's names does not count. */
export function sameJson(one: unknown, other: unknown): boolean {
  const sorted = (_: string, value: unknown) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  return JSON.stringify(one, sorted) === JSON.stringify(other, sorted);
}

/** Whether a number anywhere in it is too large for a browser to keep all its digits. */
export function isRounded(value: unknown): boolean {
  if (typeof value === "object" && value) return Object.values(value).some(isRounded);
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

/** Otherwise, a long id would silently be sent as another. */
export function refuseRounded(name: string, value: unknown): unknown {
  if (typeof value === "number" && isRounded(value)) {
    throw new RangeError(
      `${name}: a browser rounds a number this large. Use the \`ports\` command or the API instead.`,
    );
  }
  return value;
}

/** `what` names the text in an error, as in "the arguments". */
export function parseTyped(text: string, what: string): Json {
  try {
    return JSON.parse(text, (name, value) => refuseRounded(name || what, value)) as Json;
  } catch (cause) {
    if (cause instanceof RangeError) throw cause;
    throw new Error(`Write ${what} as JSON. ${asError(cause).message}`, { cause });
  }
}
