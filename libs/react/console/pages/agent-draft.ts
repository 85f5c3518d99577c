/** An agent's unsaved edits. They outlive a reload or a visit to another page, with the agent that they began from. */

import { useState } from "react";

import type { Agent, AgentConfig } from "../../src/agents.js";
import { isObject, sameJson } from "../../src/client/json.js";
import type { Query } from "../../src/hooks.js";
import { editOf } from "../ui/editing.js";
import type { Tagged } from "../ui/reading.js";
import { parseSettings, toYaml } from "./config-text.js";

const STARTER = {
  systemPrompt: "",
  tools: ["kb_search", "kb_doc_read", "kb_list_docs"],
  requireApproval: [],
  budgets: { maxSteps: 20, maxCostUsd: 1 },
};

export type Draft = Record<"slug" | "name" | "description" | "systemPrompt" | "settings", string>;
type Editable = Pick<Agent, "slug" | "name" | "description" | "config">;

interface Unsaved {
  base: Tagged<Agent> | undefined;
  draft: Draft;
}

function draftOf(agent: Editable | undefined): Draft {
  const { systemPrompt, ...settings } = agent?.config ?? STARTER;
  const { slug = "", name = "", description = "" } = agent ?? {};
  return { slug, name, description, systemPrompt, settings: toYaml(settings) };
}

export function configOf({ systemPrompt, settings }: Draft): AgentConfig {
  return { systemPrompt, ...parseSettings(settings) };
}

const storageOf = (slug: string) => `ports.draft.${slug}`;

export function hasDraft(slug: string): boolean {
  return sessionStorage.getItem(storageOf(slug)) !== null;
}

/** Without a `query`, the draft is of a new agent. */
export function useDraft(slug: string, query: Query<Tagged<Agent>> | undefined) {
  const storedAs = storageOf(slug);
  const [unsaved, setUnsaved] = useState(
    () => JSON.parse(sessionStorage.getItem(storedAs) ?? "null") as Unsaved | null,
  );
  const { base, draft } = unsaved ?? { base: query?.data, draft: draftOf(query?.data) };
  const discard = () => {
    sessionStorage.removeItem(storedAs);
    setUnsaved(null);
  };
  const store = (next: Unsaved) => {
    // To bring back an archived agent is a change in itself.
    if (next.base?.etag !== null && sameJson(next.draft, draftOf(next.base))) return discard();
    sessionStorage.setItem(storedAs, JSON.stringify(next));
    setUnsaved(next);
  };
  const field = (name: keyof Draft) => ({
    value: draft[name],
    onChange: (value: string) => store({ base, draft: { ...draft, [name]: value } }),
  });
  const edit = editOf(query, base, (newer) => store({ base: newer, draft: carriedOver(draft, base!, newer).draft }));
  return { draft, field, edit, edited: unsaved !== null, discard };
}

/** The draft's own changes, made to `newer`. In the `clashes`, which both have changed, the draft wins. */
export function carriedOver(draft: Draft, base: Editable, newer: Editable): { draft: Draft; clashes: string[] } {
  const clashes: string[] = [];
  const merge = (before: unknown, mine: unknown, theirs: unknown, place: string[]): unknown => {
    if (sameJson(mine, before)) return theirs;
    if (sameJson(theirs, before) || sameJson(theirs, mine)) return mine;
    if (isObject(before) && isObject(mine) && isObject(theirs)) {
      const names = [...new Set([...Object.keys(theirs), ...Object.keys(mine)])];
      return Object.fromEntries(
        names.map((name) => [name, merge(before[name], mine[name], theirs[name], [...place, name])]),
      );
    }
    clashes.push(place.join("."));
    return mine;
  };
  const texts = [draftOf(base), draft, draftOf(newer)];
  let values: object[];
  try {
    values = texts.map(({ settings, ...rest }) => ({ ...rest, settings: parseSettings(settings) }));
  } catch {
    // Settings that cannot be read are merged as one text.
    values = texts;
  }
  const merged = merge(values[0], values[1], values[2], []) as Omit<Draft, "settings"> & { settings: unknown };
  const settings = typeof merged.settings === "string" ? merged.settings : toYaml(merged.settings);
  return { draft: { ...merged, settings }, clashes };
}
