import { isObject } from "./json.js";
import type { Json } from "./types.js";

export const ASK_USER = "ask_user";

/** The arguments of `ask_user`. A model wrote them, so they may be anything. */
export function questionIn(input: Json): { text: string; choices: string[] } | undefined {
  if (!isObject(input) || typeof input.question !== "string") return undefined;
  const choices = Array.isArray(input.choices) ? input.choices.filter((choice) => typeof choice === "string") : [];
  return { text: input.question, choices: [...new Set(choices.filter((choice) => choice.trim()))] };
}
