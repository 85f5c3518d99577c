// Writes src/client/types.ts from openapi.json. With --check it only fails if that file is stale.

import { readFileSync, writeFileSync } from "node:fs";
import process from "node:process";

import openapiTS, { astToString } from "openapi-typescript";

const TYPES = "src/client/types.ts";
const HEADER = `// Generated from openapi.json by \`make openapi\`. Replies may gain fields, and their strings may gain values.

export type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
export type Page<Item> = { items: Item[]; nextCursor: string | null };
export type StepFrame = Extract<Frame, { index: number; name: string }>;
`;

// Titles and formats would only clutter the comments.
const plain = (key, value) => (["title", "format"].includes(key) && typeof value === "string" ? undefined : value);
const { openapi, paths, components } = JSON.parse(readFileSync("../../openapi.json", "utf8"), plain);
const event = paths["/api/v1/runs/{id}/stream"].get.responses[200].content["text/event-stream"].schema;
const schemas = Object.fromEntries(Object.entries(components.schemas).filter(([name]) => !name.endsWith("Page")));
schemas.Frame = {
  ...event.properties.data.contentSchema,
  description: "A newer server may send other types too. Pass over those that you do not know.",
};

const nodes = await openapiTS(
  { openapi, components: { schemas } },
  { rootTypes: true, rootTypesNoSchemaPrefix: true, defaultNonNullable: false },
);
const source = HEADER + astToString(nodes).replaceAll(": unknown;", ": Json;");

if (!process.argv.includes("--check")) writeFileSync(TYPES, source);
else if (readFileSync(TYPES, "utf8") !== source) throw new Error(`${TYPES} is stale: run make openapi`);
