"use client";

import { Component, createContext, memo, type ReactNode, useContext, useDeferredValue } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";

import type { Citation } from "../client/types.js";
import { citationMarks } from "./citation-marks.js";

// Past this, parsing would freeze the page.
const MAX_PARSED_CHARACTERS = 50_000;

interface Citing {
  citations: readonly Citation[];
  open: (citation: Citation) => void;
}

export const CitingContext = createContext<Citing>({ citations: [], open: () => undefined });

function CitationMark({ children }: { children?: ReactNode }) {
  const { citations, open } = useContext(CitingContext);
  const citation = citations.find(({ ref }) => ref === Number(children));
  if (!citation) return children;
  const label = `Source ${citation.ref}: ${citation.title}`;
  return (
    <button type="button" className="eli-mark" aria-label={label} title={label} onClick={() => open(citation)}>
      {citation.ref}
    </button>
  );
}

function OutsideLink({ href, children }: { href?: string; children?: ReactNode }) {
  if (!href || !/^(https?:\/\/|mailto:)/i.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
    </a>
  );
}

// The text's own headings would break the outline of the page around it.
const Heading = ({ children }: { children?: ReactNode }) => <p className="eli-markdown-heading">{children}</p>;

const ELEMENTS: Components = {
  ...{ h1: Heading, h2: Heading, h3: Heading, h4: Heading, h5: Heading, h6: Heading },
  a: OutsideLink,
  cite: CitationMark,
  // A browser fetches an image unasked, and its address could carry away whatever the model has read.
  img: ({ src, alt }) => <OutsideLink href={typeof src === "string" ? src : undefined}>{alt || "Image"}</OutsideLink>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
  pre: ({ children }) => <pre tabIndex={0}>{children}</pre>,
  table: ({ children }) => (
    <div className="eli-markdown-table" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
};

/** Thousands of nested quotes overflow the parser's stack, which must not take the page down. */
class OrPlain extends Component<{ plain: ReactNode; children: ReactNode }> {
  override state = { failed: false };
  static getDerivedStateFromError = () => ({ failed: true });
  override render = () => (this.state.failed ? this.props.plain : this.props.children);
}

/** Markdown from a model or a document. HTML in it shows as text, and nothing in it is fetched. */
export const Markdown = memo(function Markdown({ text }: { text: string }) {
  const cited = useContext(CitingContext).citations.map(({ ref }) => ref);
  const plain = <p className="eli-plain">{text}</p>;
  return (
    <div className="eli-markdown">
      {text.length > MAX_PARSED_CHARACTERS ? (
        plain
      ) : (
        <OrPlain plain={plain}>
          <ReactMarkdown remarkPlugins={[remarkGfm]} rehypePlugins={[[citationMarks, cited]]} components={ELEMENTS}>
            {text}
          </ReactMarkdown>
        </OrPlain>
      )}
    </div>
  );
});

/** Each token means parsing the whole text again, so tokens that come faster than that are shown together. */
export function Draft({ text }: { text: string }) {
  return <Markdown text={useDeferredValue(text)} />;
}
