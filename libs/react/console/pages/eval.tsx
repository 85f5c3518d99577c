import { Check, Equal, X } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Link, useParams } from "wouter";

import type { Eval, EvalCase, EvalResult, EvalVersion } from "../../src/agents.js";
import { path } from "../../src/client/transport.js";
import { Badge, StatusBadge } from "../../src/components/badge.js";
import { dollars, duration } from "../../src/components/format.js";
import { ErrorNotice, Notice } from "../../src/components/notice.js";
import { useEliMutation } from "../../src/hooks.js";
import { useSession } from "../session.js";
import { Empty, Facts, Loaded, Page, Tabs, When } from "../ui/page.js";
import { BUSY_REFETCH_MS, useAddress, useGet, usePaged } from "../ui/reading.js";
import { Pager } from "../ui/table.js";
import { EvalState, percent } from "./evals.js";

export function EvalPage() {
  const route = path`/evals/${useParams().id ?? ""}`;
  const query = useGet<Eval>(route, {}, { refetchMs: (data) => data?.status === "running" && BUSY_REFETCH_MS });
  const cancelling = useEliMutation((client) => client.request("POST", `${route}/cancel`), {
    onSuccess: query.refetch,
  });
  const { can } = useSession();
  const evaluation = query.data;
  const running = evaluation?.status === "running";
  const actions = evaluation && (
    <>
      {can("agents:write") && running && (
        <button className="eli-button" disabled={cancelling.pending} onClick={() => cancelling.mutate()}>
          Cancel eval
        </button>
      )}
      <Link className="eli-button" href={`/runs?metadata.evalId=${evaluation.id}`}>
        Runs
      </Link>
      <Link className="eli-button" href={`/agents/${evaluation.agent}/versions`}>
        Versions
      </Link>
    </>
  );
  const lead = evaluation && (
    <span className="row-head">
      <EvalState evaluation={evaluation} />{" "}
      <span>
        Started <When time={evaluation.createdAt} />
      </span>
    </span>
  );
  return (
    <Page
      title={evaluation ? `${evaluation.set} on ${evaluation.agent}` : "Eval"}
      lead={lead}
      parent={{ href: "/evals", label: "Evals" }}
      actions={actions}
    >
      <ErrorNotice error={cancelling.error} />
      <Loaded query={query}>
        {(evaluation) => (
          <>
            {evaluation.error && <Notice tone="bad">{evaluation.error.message}</Notice>}
            {running && <Progress evaluation={evaluation} />}
            <div className="versions">
              {evaluation.versions.map((version, place) => (
                <Summary
                  key={version.version}
                  version={version}
                  baseline={place === 0 && evaluation.versions.length > 1}
                />
              ))}
            </div>
            <Cases route={route} evaluation={evaluation} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function total({ versions }: Eval, field: "cases" | "pending"): number {
  return versions.reduce((sum, version) => sum + version[field], 0);
}

function Progress({ evaluation }: { evaluation: Eval }) {
  const all = total(evaluation, "cases");
  const done = all - total(evaluation, "pending");
  return (
    <div className="card eli-field">
      <span role="status">
        {done} of {all} runs are graded
      </span>
      <progress aria-label="Progress" value={done} max={all} />
      {evaluation.waitingFor && <small>Its next run waits for room: {evaluation.waitingFor}</small>}
    </div>
  );
}

function Summary({ version, baseline }: { version: EvalVersion; baseline: boolean }) {
  const { passed, failed, errors, skipped, modelJudged, latencyP50Ms, latencyP95Ms, judgeCostUsd } = version;
  const facts: [string, ReactNode][] = [
    ["Passed", `${passed} of ${passed + failed}`],
    ["No verdict", errors + skipped > 0 && `${errors + skipped}`],
    ["Model-judged", modelJudged > 0 && `${modelJudged} of ${passed + failed}`],
    ["Cost", dollars(version.costUsd)],
    ["Judge's cost", judgeCostUsd > 0 && dollars(judgeCostUsd)],
    ["Median time", latencyP50Ms !== null && duration(latencyP50Ms)],
    ["95th percentile", latencyP95Ms !== null && duration(latencyP95Ms)],
  ];
  return (
    <section className="card" aria-label={`Version ${version.version}`}>
      <div className="row-head">
        <strong>Version {version.version}</strong>
        {baseline && <Badge>baseline</Badge>}
        {version.regressions > 0 && <Badge tone="bad">{version.regressions} regressed</Badge>}
        {version.improvements > 0 && <Badge tone="good">{version.improvements} improved</Badge>}
      </div>
      <p className="pass-rate">
        {percent(version.passRate)} <small>pass rate</small>
      </p>
      <Facts facts={facts} />
    </section>
  );
}

function Cases({ route, evaluation }: { route: string; evaluation: Eval }) {
  const compares = evaluation.versions.length > 1;
  const changed = useAddress()[0].view !== "all" && compares;
  const cases = usePaged<EvalCase>(`${route}/cases`, { changed });
  // The cases are read again whenever the summary has moved on.
  const { refetch } = cases;
  const [pending, status] = [total(evaluation, "pending"), evaluation.status];
  useEffect(refetch, [refetch, pending, status]);
  const tabs = [
    ...(compares ? [{ href: route, label: "Changed cases", current: changed }] : []),
    { href: `${route}?view=all`, label: "All cases", current: !changed },
  ];
  return (
    <>
      <Tabs tabs={tabs} />
      <Loaded query={cases}>
        {({ items }) => (
          <>
            {items.length === 0 && (
              <Empty icon={Equal} title={changed ? "No case has changed" : "No cases are left"}>
                {changed
                  ? "A case shows up here when it passes on one side and fails on the other."
                  : "Their runs have been erased."}
              </Empty>
            )}
            {items.map(({ name, input, results }) => (
              <section key={name} className="card case" aria-label={name}>
                <h2>{name}</h2>
                <p className="eli-muted clamped">{input}</p>
                <div className="versions">
                  {results.map((result) => (
                    <Result key={result.version} result={result} />
                  ))}
                </div>
              </section>
            ))}
          </>
        )}
      </Loaded>
      <Pager list={cases} />
    </>
  );
}

function Result({ result: { version, status, change, runId, answer, checks, error } }: { result: EvalResult }) {
  return (
    <div className="result">
      <div className="row-head">
        <strong>v{version}</strong>
        <StatusBadge status={status} />
        {change && <Badge tone={change === "regressed" ? "bad" : "good"}>{change}</Badge>}
        {runId && (
          <Link className="trailing" href={`/runs/${runId}`}>
            Trace
          </Link>
        )}
      </div>
      {answer && <p className="clamped">{answer}</p>}
      {error && <p className="eli-muted">{error}</p>}
      <ul className="checks">
        {checks
          .filter((check) => !(check.kind === "status" && check.passed))
          .map(({ kind, expected, passed, detail, modelJudged }, place) => (
            <li key={place} className={passed ? "passed" : "failed"}>
              {passed ? <Check role="img" aria-label="Holds" /> : <X role="img" aria-label="Fails" />}
              <div>
                <span className="eli-muted">{kind}</span> {expected}{" "}
                {modelJudged && <Badge tone="busy">model-judged</Badge>}
                {detail && <small>{detail}</small>}
              </div>
            </li>
          ))}
      </ul>
    </div>
  );
}
