import { History, ShieldCheck } from "lucide-react";
import { useEffect } from "react";
import { Link } from "wouter";

import type { Approval, Run } from "../../src/agents.js";
import { ApprovalPanel } from "../../src/components/approval-panel.js";
import { Badge, StatusBadge } from "../../src/components/badge.js";
import { deciderOf, wasEdited } from "../../src/components/decisions.js";
import { Notice } from "../../src/components/notice.js";
import { useKept } from "../../src/hooks/use-kept.js";
import { usePending } from "../pending.js";
import { Empty, Loaded, Page, Tabs, When } from "../ui/page.js";
import { useAddress, useGet, usePaged } from "../ui/reading.js";
import { type Column, PagedTable } from "../ui/table.js";
import { runHref } from "./runs.js";

const COLUMNS: Column<Approval>[] = [
  {
    header: "Call",
    kind: "main",
    cell: (approval) => (
      <>
        <Link href={`/runs/${approval.runId}`}>{approval.toolName}</Link>
        <small>{JSON.stringify(approval.decidedInput ?? approval.input)}</small>
        {wasEdited(approval) && <small>Edited from {JSON.stringify(approval.input)}</small>}
        {approval.note && <small>{approval.note}</small>}
      </>
    ),
  },
  {
    header: "Decision",
    cell: (approval) => (
      <span className="badges">
        <StatusBadge status={approval.status} />
        {approval.repeats && <Badge tone="warn">repeat</Badge>}
      </span>
    ),
  },
  { header: "Agent", cell: (approval) => approval.agent },
  {
    header: "By",
    minor: true,
    cell: (approval) => <span title={approval.decidedBy ?? ""}>{approval.actor ?? deciderOf(approval) ?? "–"}</span>,
  },
  { header: "Decided", kind: "number", cell: ({ decidedAt }) => decidedAt && <When time={decidedAt} /> },
];

export function ApprovalsPage() {
  const decided = useAddress()[0].view === "decided";
  const tabs = [
    { href: "/approvals", label: "Waiting", current: !decided },
    { href: "/approvals?view=decided", label: "Decided", current: decided },
  ];
  return (
    <Page title="Approvals" lead="Tool calls that wait for a person before they run." narrow>
      <Tabs tabs={tabs} />
      {decided ? <Decided /> : <Inbox />}
    </Page>
  );
}

function Inbox() {
  const pending = usePending();
  const { refetch } = pending;
  useEffect(refetch, [refetch]);
  return (
    <Loaded query={pending}>
      {({ items, nextCursor }) => (
        <>
          <Cards waiting={items} onClosed={refetch} />
          {items.length === 0 && (
            <Empty icon={ShieldCheck} title="Nothing is waiting for you">
              A call shows up here when an agent's <code>requireApproval</code> or <code>approvalRules</code> ask for
              it.
            </Empty>
          )}
          {nextCursor && <Notice>These are the oldest {items.length}. More appear as you decide them.</Notice>}
        </>
      )}
    </Loaded>
  );
}

function Cards({ waiting, onClosed }: { waiting: Approval[]; onClosed: () => void }) {
  const { kept, clear } = useKept(waiting);
  return (
    <>
      {kept.map(({ item, isCurrent }) => (
        <ApprovalPanel
          key={item.id}
          runId={item.runId}
          approval={item}
          waiting={isCurrent}
          onClosed={onClosed}
          runHref={runHref}
        >
          <Context approval={item} />
        </ApprovalPanel>
      ))}
      {kept.length > waiting.length && (
        <div className="eli-actions">
          <button className="eli-button" onClick={clear}>
            Clear decided
          </button>
        </div>
      )}
    </>
  );
}

/** A reviewer needs to know what was asked for. */
function Context({ approval: { runId, agent, subject, createdAt } }: { approval: Approval }) {
  const run = useGet<Run>(`/runs/${runId}`, { steps: false }).data;
  return (
    <div>
      <p className="clamped">{run?.input ?? "\u00a0"}</p>
      <p className="eli-muted">
        {agent}
        {subject && ` for ${subject}`} · <When time={createdAt} /> · <Link href={`/runs/${runId}`}>Open trace</Link>
      </p>
    </div>
  );
}

function Decided() {
  const list = usePaged<Approval>("/approvals", { status: "decided" });
  const empty = (
    <Empty icon={History} title="No decisions yet">
      Each decision is kept here with who made it and when.
    </Empty>
  );
  return <PagedTable label="Decided approvals" list={list} columns={COLUMNS} keyOf={({ id }) => id} empty={empty} />;
}
