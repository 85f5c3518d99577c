import { useParams } from "wouter";

import type { NamedQuery, QueryResult, SavedParameter } from "../../src/agents.js";
import { parseTyped } from "../../src/client/json.js";
import { path } from "../../src/client/transport.js";
import { count, counted, duration } from "../../src/components/format.js";
import { JsonBlock } from "../../src/components/json-block.js";
import { ErrorNotice } from "../../src/components/notice.js";
import { useEliMutation } from "../../src/hooks.js";
import { DeleteButton } from "../ui/delete-button.js";
import { Form, Input, Opener, useFields } from "../ui/forms.js";
import { Card, Facts, Loaded, Page } from "../ui/page.js";
import { useTagged } from "../ui/reading.js";
import { QueryDialog } from "./queries.js";

const PARENT = { href: "/queries", label: "Named queries" };

export function QueryPage() {
  const { name = "" } = useParams();
  const route = path`/queries/${name}`;
  const query = useTagged<NamedQuery>(route);
  const actions = query.data && (
    <>
      <DeleteButton name={name} route={route} shown={query} then={PARENT.href}>
        Its connector stays.
      </DeleteButton>
      <Opener label="Edit">{(close) => <QueryDialog query={query} onDone={query.refetch} onClose={close} />}</Opener>
    </>
  );
  return (
    <Page title={name} lead={query.data?.description} parent={PARENT} actions={actions} narrow>
      <Loaded query={query}>
        {({ connector, sql, maxRows, timeoutMs, parameters, path, etag }) => (
          <>
            <div className="card eli-stack">
              <Facts
                facts={[
                  ["Connector", connector],
                  ["Limits", `${count(maxRows)} rows, ${duration(timeoutMs)}`],
                  ["Path", path],
                ]}
              />
              <JsonBlock label="SQL" value={sql} />
            </div>
            <Trial key={etag} route={route} parameters={parameters} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Trial({ route, parameters }: { route: string; parameters: SavedParameter[] }) {
  const [typed, field] = useFields(Object.fromEntries(parameters.map(({ name }) => [name, ""])));
  const running = useEliMutation(async (client) => {
    const given = parameters.filter(({ name, type }) => typed[name] && type !== "subject");
    const valueOf = ({ name, type }: SavedParameter) =>
      ["integer", "number", "boolean"].includes(type) ? parseTyped(typed[name]!, name) : typed[name];
    const subject = parameters.find(({ type }) => type === "subject");
    const body = {
      parameters: Object.fromEntries(given.map((parameter) => [parameter.name, valueOf(parameter)])),
      subject: (subject && typed[subject.name]) || undefined,
    };
    return client.request<QueryResult>("POST", `${route}/try`, { body });
  });
  const result = running.data;
  return (
    <Card title="Try it">
      <Form onSubmit={() => running.mutate()}>
        <div className="field-row">
          {parameters.map(({ name, type, required, choices }) => (
            <Input key={name} label={name} hint={choices?.join(", ") ?? type} required={required} {...field(name)} />
          ))}
        </div>
        <ErrorNotice error={running.error} />
        {result && (
          <JsonBlock
            label={counted(result.rows.length, "row") + (result.truncated ? ", and there are more" : "")}
            value={result.rows}
          />
        )}
        <div className="eli-actions">
          <button className="eli-button eli-button-primary" disabled={running.pending}>
            Run
          </button>
        </div>
      </Form>
    </Card>
  );
}
