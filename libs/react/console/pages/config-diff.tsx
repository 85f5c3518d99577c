import { diffWordsWithSpace, structuredPatch } from "diff";
import type { ReactNode } from "react";

import { toYaml } from "./config-text.js";

// Comparing two long texts that share little takes quadratic time.
const PATIENCE = { timeout: 250 };
const KINDS: Record<string, string> = { "+": "added", "-": "removed" };

interface Props {
  before: object | undefined;
  after: object;
  /** What to say when nothing differs. */
  same?: string;
}

export function ConfigDiff({ before, after, same = "The config is the same." }: Props) {
  const patch = structuredPatch("", "", before ? toYaml(before) : "", toYaml(after), "", "", {
    context: 2,
    ...PATIENCE,
  });
  if (!patch) return <p className="eli-muted">These differ in too many places to compare.</p>;
  if (!patch.hunks.length) return <p className="eli-muted">{same}</p>;
  return (
    <div className="diff" role="group" aria-label="Differences" tabIndex={0}>
      {patch.hunks.map(({ oldStart, lines }) => (
        <div key={oldStart}>
          {lines.map((line, place) => (
            <div key={place} className={KINDS[line[0]!]}>
              <span>{line[0]}</span>
              <span>{marked(lines, place)}</span>
            </div>
          ))}
        </div>
      ))}
    </div>
  );
}

/** A prompt's paragraph is one line, so where one line replaces another, the words that changed are marked. */
function marked(lines: string[], place: number): ReactNode {
  const line = lines[place]!;
  const first = line.startsWith("-") ? place : place - 1;
  const [above, old = "", fresh = "", below] = [-1, 0, 1, 2].map((step) => lines[first + step]);
  const isPair = old.startsWith("-") && fresh.startsWith("+") && !above?.startsWith("-") && !below?.startsWith("+");
  const parts = isPair ? diffWordsWithSpace(old.slice(1), fresh.slice(1), PATIENCE) : undefined;
  if (!parts) return line.slice(1);
  return parts
    .filter((part) => !(first === place ? part.added : part.removed))
    .map((part, index) => (part.added || part.removed ? <mark key={index}>{part.value}</mark> : part.value));
}
