/** An agent's config as YAML, to edit and to compare. */

import { type Document, LineCounter, parseDocument, stringify, visit } from "yaml";

import type { Json } from "../../src/agents.js";
import { asError } from "../../src/client/error.js";
import { refuseRounded } from "../../src/client/json.js";
import { refuseCutText } from "./cut-text.js";

export function toYaml(value: unknown): string {
  return stringify(value, { lineWidth: 0, aliasDuplicateObjects: false });
}

/** As in a file, a postcode such as 01067 stays text. */
function read(text: string, lineCounter?: LineCounter): Document {
  const document = parseDocument(text, { lineCounter });
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value === "number" && /^[-+]?0\d/.test(node.source ?? "")) node.value = node.source;
    },
  });
  return document;
}

/** Everything of a config but its system prompt. An error names the line. */
export function parseSettings(text: string): Record<string, Json> {
  let settings: unknown;
  try {
    const lineCounter = new LineCounter();
    const document = read(text, lineCounter);
    // A warning is a loss too: `!include prompt.md` would be read as the text "prompt.md".
    const [fault] = [...document.errors, ...document.warnings];
    if (fault) throw fault;
    refuseCutText(document, text, lineCounter);
    settings = document.toJS({ reviver: refuseAltered }) ?? {};
  } catch (cause) {
    throw new Error(`Settings: ${asError(cause).message.split(":\n")[0]}`, { cause });
  }
  if (typeof settings !== "object" || Array.isArray(settings)) {
    throw new Error("Settings: write a name and a value on each line, such as `modelSlot: default`.");
  }
  if ("systemPrompt" in settings!) throw new Error("Settings: `systemPrompt` has its own box above.");
  return settings as Record<string, Json>;
}

/** JSON would turn `.inf` and `.nan` into null. */
function refuseAltered(name: unknown, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`${String(name)} must be a finite number`);
  return refuseRounded(String(name), value);
}

/** The settings with one of their lists replaced. Everything else stays as it was typed, comments included. */
export function withList(text: string, name: string, items: string[]): string {
  const document = read(text);
  document.set(name, items);
  return document.toString({ lineWidth: 0 });
}
