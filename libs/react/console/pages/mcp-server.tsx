import { useState } from "react";
import { useParams } from "wouter";

import type { McpServer, McpServerListing, McpServerTool, ToolTrialResult } from "../../src/agents.js";
import { isOutage } from "../../src/client/backoff.js";
import { isObject, parseTyped } from "../../src/client/json.js";
import { path } from "../../src/client/transport.js";
import { Badge } from "../../src/components/badge.js";
import { Dialog } from "../../src/components/dialog.js";
import { duration, words } from "../../src/components/format.js";
import { JsonBlock } from "../../src/components/json-block.js";
import { ErrorNotice, Notice } from "../../src/components/notice.js";
import { type Query, useEliMutation, useEliQuery } from "../../src/hooks.js";
import { Clamped } from "../ui/clamped.js";
import { DeleteButton } from "../ui/delete-button.js";
import { Check, Form, Opener, TextArea } from "../ui/forms.js";
import { Link } from "../ui/link.js";
import { Card, Facts, Loaded, Page } from "../ui/page.js";
import { useTagged } from "../ui/reading.js";
import { NEW_AGENT } from "./agents.js";
import { ServerDialog } from "./mcp-servers.js";

const PARENT = { href: "/mcp-servers", label: "MCP servers" };

/** Asks the server for its tools, and again when `etag` changes. A null name asks nothing. */
export function useListing(name: string | null, etag?: string | null): Query<McpServerListing> {
  return useEliQuery(name === null ? null : [name, etag], (client, signal) =>
    client.request<McpServerListing>("POST", path`/mcp-servers/${name!}/try`, { signal }),
  );
}

export function McpServerPage() {
  const { name = "" } = useParams();
  const route = path`/mcp-servers/${name}`;
  const query = useTagged<McpServer>(route);
  const server = query.data;
  const listing = useListing(server ? name : null, server?.etag);
  const actions = server && (
    <>
      <DeleteButton name={name} route={route} shown={query} then={PARENT.href}>
        New runs of the agents that name it will fail.
      </DeleteButton>
      <Opener label="Edit">{(close) => <ServerDialog query={query} onDone={query.refetch} onClose={close} />}</Opener>
      <Link className="eli-button" href={NEW_AGENT}>
        New agent
      </Link>
    </>
  );
  const again = (
    <button className="eli-button" onClick={listing.refetch}>
      Ask again
    </button>
  );
  return (
    <Page title={name} lead={server?.url} parent={PARENT} actions={actions}>
      <Loaded query={query}>
        {({ headerNames, timeoutSeconds, requiresCredentials }) => (
          <>
            <Card title="Details">
              <Facts
                facts={[
                  ["Headers", headerNames.join(", ")],
                  ["Time for each call", duration(1000 * timeoutSeconds)],
                  ["Credentials", requiresCredentials && "Each subject's own"],
                ]}
              />
            </Card>
            <Card title="Tools" actions={again}>
              <Loaded query={listing}>
                {({ tools }) => (
                  <ul className="rows spaced">
                    {tools.length === 0 && <li className="eli-muted">The server lists no tools.</li>}
                    {tools.map((tool) => (
                      <li key={tool.name}>
                        <div className="row-head">
                          <code>
                            {name}__{tool.name}
                          </code>
                          {tool.problem ? (
                            <Badge tone="bad">left out</Badge>
                          ) : (
                            <Badge tone={tool.effect === "read_only" ? "good" : "warn"}>{words(tool.effect)}</Badge>
                          )}
                          {!tool.problem && !requiresCredentials && (
                            <Opener label="Test">
                              {(close) => <TrialDialog route={route} tool={tool} onClose={close} />}
                            </Opener>
                          )}
                        </div>
                        <Clamped>{tool.problem ?? tool.description}</Clamped>
                      </li>
                    ))}
                  </ul>
                )}
              </Loaded>
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function TrialDialog({ route, tool, onClose }: { route: string; tool: McpServerTool; onClose: () => void }) {
  const { properties } = tool.inputSchema;
  const names = isObject(properties) ? Object.keys(properties) : [];
  const [text, setText] = useState("{}");
  const [allowSideEffects, allow] = useState(false);
  const calling = useEliMutation(async (client): Promise<ToolTrialResult> => {
    const body = { tool: tool.name, input: parseTyped(text, "the arguments"), allowSideEffects };
    allow(false); // each real call is asked for by itself
    try {
      return await client.request<ToolTrialResult>("POST", `${route}/calls`, { body });
    } catch (error) {
      if (!isOutage(error)) throw error;
      return { status: "unknown", output: null, error: "No reply came from Ports." };
    }
  });
  const result = calling.data;
  const guarded = tool.effect !== "read_only";
  return (
    <Dialog title={`Test ${tool.name}`} onClose={onClose}>
      <Form onSubmit={() => calling.mutate()}>
        <TextArea
          label="Arguments"
          hint={names.length ? `JSON, with ${names.join(", ")}.` : "JSON."}
          className="eli-code"
          rows={4}
          spellCheck={false}
          value={text}
          onChange={setText}
        />
        <details>
          <summary>Its schema</summary>
          <JsonBlock value={tool.inputSchema} />
        </details>
        {guarded && (
          <Check checked={allowSideEffects} onChange={allow}>
            Make this call for real, with its effects and without an approval
          </Check>
        )}
        <ErrorNotice error={calling.error} />
        {result?.status === "ok" && <JsonBlock label="Output" value={result.output} />}
        {result?.error && (
          <Notice tone="bad">
            {result.status === "unknown" && <strong>It may have taken effect. </strong>}
            {result.error}
          </Notice>
        )}
        <div className="eli-actions">
          <button
            className="eli-button eli-button-primary"
            disabled={calling.pending || (guarded && !allowSideEffects)}
          >
            Call
          </button>
        </div>
      </Form>
    </Dialog>
  );
}
