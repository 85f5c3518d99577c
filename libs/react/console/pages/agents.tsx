import { Bot, Plus } from "lucide-react";
import { Link } from "wouter";

import type { Agent } from "../../src/agents.js";
import { Badge } from "../../src/components/badge.js";
import { useSession } from "../session.js";
import { Empty, Page, When } from "../ui/page.js";
import { usePaged } from "../ui/reading.js";
import { type Column, PagedTable } from "../ui/table.js";

// No slug starts with an underscore.
export const NEW_SLUG = "_new";
export const NEW_AGENT = `/agents/${NEW_SLUG}`;

const COLUMNS: Column<Agent>[] = [
  {
    header: "Agent",
    kind: "main",
    cell: (agent) => (
      <>
        <Link href={`/agents/${agent.slug}`}>{agent.name}</Link>
        <small>{agent.description}</small>
      </>
    ),
  },
  { header: "Slug", cell: (agent) => <code>{agent.slug}</code> },
  {
    header: "Version",
    cell: ({ currentVersion, latestVersion }) => (
      <span className="badges">
        {currentVersion !== null && <Badge tone="good">v{currentVersion} current</Badge>}
        {latestVersion !== currentVersion && <Badge>v{latestVersion} latest</Badge>}
      </span>
    ),
  },
  { header: "Changed", kind: "number", minor: true, cell: (agent) => <When time={agent.updatedAt} /> },
];

export function AgentsPage() {
  const agents = usePaged<Agent>("/agents");
  const create = useSession().can("agents:write") && (
    <Link className="eli-button eli-button-primary" href={NEW_AGENT}>
      <Plus /> New agent
    </Link>
  );
  const empty = (
    <Empty icon={Bot} title="No agents yet">
      Create one here, or keep it in a file and run <code>ports agents apply FILE.yaml</code>.
    </Empty>
  );
  return (
    <Page title="Agents" lead="A prompt, tools and budgets, with every version kept." actions={create}>
      <PagedTable label="Agents" list={agents} columns={COLUMNS} keyOf={(agent) => agent.slug} empty={empty} />
    </Page>
  );
}
