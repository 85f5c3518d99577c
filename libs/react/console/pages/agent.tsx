import { Play } from "lucide-react";
import { Link, useLocation, useParams } from "wouter";

import type { Agent } from "../../src/agents.js";
import { path } from "../../src/client/transport.js";
import { useSession } from "../session.js";
import { Confirmed } from "../ui/forms.js";
import { Loaded, Page, Tabs } from "../ui/page.js";
import { useTagged } from "../ui/reading.js";
import { AgentEditor } from "./agent-editor.js";
import { AgentVersions } from "./agent-versions.js";
import { NEW_SLUG } from "./agents.js";

const PARENT = { href: "/agents", label: "Agents" };

export default function AgentPage() {
  const { slug = "", tab = "" } = useParams();
  if (slug !== NEW_SLUG) return <ExistingAgent slug={slug} tab={tab} />;
  return (
    <Page title="New agent" parent={PARENT}>
      <AgentEditor slug={slug} />
    </Page>
  );
}

function ExistingAgent({ slug, tab }: { slug: string; tab: string }) {
  const { can } = useSession();
  const [, navigate] = useLocation();
  const here = path`/agents/${slug}`;
  const query = useTagged<Agent>(here);
  const tabs = [
    { href: here, label: "Config", current: tab === "" },
    { href: `${here}/versions`, label: "Versions", current: tab === "versions" },
  ];
  const actions = query.data && (
    <>
      {can("agents:write") && (
        <Confirmed
          title={`Archive ${slug}?`}
          confirm="Archive"
          danger
          action={(client) => client.request("DELETE", here)}
          onDone={() => navigate(PARENT.href)}
        >
          <p>
            Its active runs are cancelled, and it starts no more. Its versions and runs stay, and saving an agent with
            this slug brings it back.
          </p>
        </Confirmed>
      )}
      {can("reports:read") && (
        <Link className="eli-button" href={`/feedback?agent=${slug}`}>
          Feedback
        </Link>
      )}
      {can("runs:read") && (
        <Link className="eli-button" href={`/runs?agent=${slug}`}>
          Runs
        </Link>
      )}
      {can("agents:run") && query.data.currentVersion !== null && (
        <Link className="eli-button" href={`/?agent=${slug}`}>
          <Play /> Try it
        </Link>
      )}
    </>
  );
  return (
    <Page title={query.data?.name ?? slug} lead={query.data?.description} parent={PARENT} actions={actions}>
      <Tabs tabs={tabs} />
      <Loaded query={query}>
        {(agent) => tab === "versions" && <AgentVersions agent={agent} agentQuery={query} />}
      </Loaded>
      {/* A draft outlives the agent that it was begun from. */}
      {tab !== "versions" && !query.loading && <AgentEditor slug={slug} query={query} />}
    </Page>
  );
}
