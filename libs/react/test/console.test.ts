import { expect, test } from "vitest";

import { parseSettings, withList } from "../console/pages/config-text.js";
import { snippet } from "../console/pages/snippet.js";
import { spansOf } from "../console/pages/spans.js";
import { parseTyped } from "../src/client/json.js";
import { duration } from "../src/components/format.js";

const ended = (atMs: number, latencyMs: number) => ({
  createdAt: new Date(atMs).toISOString(),
  latencyMs,
  inherited: false,
});

test("a long wait is cut from the timeline", () => {
  expect(spansOf([ended(1100, 100), ended(3_601_300, 200)])).toEqual([
    { startMs: 0, endMs: 100, cutMs: 0 },
    { startMs: 150, endMs: 350, cutMs: 3_600_000 },
  ]);
});

test("time in which an overlapping call was at work is not a wait", () => {
  const spans = spansOf([ended(100, 100), ended(5100, 10), ended(5100, 5000)]);
  expect(spans.map(({ startMs, cutMs }) => [startMs, cutMs]).flat()).toEqual([0, 0, 5090, 0, 100, 0]);
});

test.each([
  ["", {}],
  ["\ufeff# only a comment\r\n", {}],
  ["tools: [a]\r\nenum: [yes, no]\r\n", { tools: ["a"], enum: ["yes", "no"] }],
  ['{"tools": []}', { tools: [] }],
  ["a: 'to #b' #c\nd: C#e # f\ng: 5 #h\ni: #j\n  - k\n#l", { a: "to #b", d: "C#e", g: 5, i: ["k"] }],
  ["a: b c  #d\ndescription: Say where. # e\n#f", { a: "b c", description: "Say where." }],
  ["a: |\n  to #b\nc:\n#d: 1", { a: "to #b\n", c: null }],
])("the settings %j are read", (text, settings) => {
  expect(parseSettings(text)).toEqual(settings);
});

test.each([
  ["a: 1\na: 2", /unique at line 2/],
  ["budgets:\n\tmaxSteps: 1", /Tabs .* line 2/],
  ["maxCostUsd: .inf", /maxCostUsd must be a finite number/],
  ["outputSchema: {const: 9007199254740993}", /const: a browser rounds/],
  ["- tools", /a name and a value/],
  ["systemPrompt: Hi.", /its own box/],
  ["a:\n  - post to #équipe", /line 2. Put quotes/],
  ["a: one\r\n  two\t#3\r\n", /line 2. Put quotes/],
  ["description: #1 in sales", /line 1. Put quotes/],
  ["description: Press # and wait", /line 1. Put quotes/],
  ["a: Send it to\n  #support", /line 1. Put quotes/],
  ["a: !include prompt.md", /!include at line 1/],
])("the settings %j are refused", (text, message) => {
  expect(() => parseSettings(text)).toThrow(message);
});

test("typed JSON is refused where a browser would round a number of it", () => {
  expect(parseTyped('[9007199254740991, "9007199254740993"]', "ids")).toEqual([2 ** 53 - 1, "9007199254740993"]);
  expect(() => parseTyped('{"order": {"id": -9007199254740993}}', "the arguments")).toThrow("id: a browser rounds");
  expect(() => parseTyped("9007199254740993", "order")).toThrow("order: a browser rounds");
  expect(() => parseTyped("{", "the arguments")).toThrow("Write the arguments as JSON.");
});

test("a duration never rounds up to a unit that it does not name", () => {
  const shown = [999.4, 999.6, 59_990, 61_000, 3_599_900, 5_400_000].map(duration);
  expect(shown).toEqual(["999 ms", "1.0 s", "1 min", "1 min 1 s", "1 h", "1 h 30 min"]);
});

test("ticking a tool keeps the rest of the settings as they were typed", () => {
  const edited = withList("# Ours.\ntools: []\noutputSchema: {enum: [01067]}\n", "tools", ["shop__refund"]);
  expect(edited).toContain("# Ours.");
  expect(parseSettings(edited)).toEqual({ tools: ["shop__refund"], outputSchema: { enum: ["01067"] } });
});

test.each([
  ["what is the VAT", "The rest. ".repeat(40) + "VAT is added.", "VAT"],
  ["the devolucion", "The rest. ".repeat(40) + "Las devoluciones tardan.", "devoluciones"],
  ["返品", "これは説明です。".repeat(40) + "返品は三十日以内です。", "返品"],
])("a snippet for %s starts near the match", (query, passage, word) => {
  const parts = snippet(passage, query);
  expect(parts.filter((_, place) => place % 2)).toContain(word);
  expect(parts.join("").indexOf(word)).toBeLessThan(45);
});
