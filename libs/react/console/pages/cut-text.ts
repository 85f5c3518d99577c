/** To YAML, `Send outages to #support` is "Send outages to" and a comment. The rule is that of `yaml_lines.py`. */

import { type Document, isNode, isPair, isScalar, type LineCounter, Scalar, visit } from "yaml";

// Where people write sentences, which may hold a lone #.
const PROSE = ["systemPrompt", "description"];
const COMMENT = /^(?<gap>[ \t]+)#(?<word>\S)?/;
const WORD_AFTER_HASH_BELOW = /^\s*\n(?<indent> +)#\S/;

export function refuseCutText(document: Document, text: string, lines: LineCounter): void {
  visit(document, {
    Scalar(role, node, ancestors) {
      if (role === "key" || node.type !== Scalar.PLAIN || !node.range) return;
      const parent = ancestors.at(-1);
      const start = isPair(parent) && isNode(parent.key) ? parent.key : node;
      const isProse = start !== node && isScalar(start) && PROSE.includes(String(start.value));
      const end = text.slice(0, node.range[1]).trimEnd().length;
      const column = lines.linePos(start.range?.[0] ?? 0).col - 1;
      if (isCut(node.source ?? "", text.slice(end), isProse, column)) {
        throw new Error(
          `' #' starts a comment, which would cut the text short at line ${lines.linePos(end).line}. ` +
            "Put quotes around the text, or two spaces before a real comment's # and one after.",
        );
      }
    },
  });
}

/** Whether what YAML takes for a comment may be the rest of the text. After a number or a name it is not. */
function isCut(value: string, rest: string, isProse: boolean, column: number): boolean {
  if (!isProse && !value.includes(" ")) return false;
  const comment = COMMENT.exec(rest)?.groups;
  if (!comment) return (WORD_AFTER_HASH_BELOW.exec(rest)?.groups?.indent?.length ?? 0) > column;
  const setApart = comment.gap!.length > 1;
  return comment.word ? isProse || !setApart : isProse && !setApart && !/[.!?]$/.test(value);
}
