import { Database, Plus } from "lucide-react";
import { useLocation } from "wouter";

import type { AgentsClient, Connector, NamedQuery, OfferedQuery } from "../../src/agents.js";
import { parseTyped } from "../../src/client/json.js";
import { path } from "../../src/client/transport.js";
import type { Query } from "../../src/hooks.js";
import { useSession } from "../session.js";
import { useEdit } from "../ui/editing.js";
import { FormDialog, Input, KEEPS_TYPED_FIELDS, NAME_FIELD, Opener, Select, TextArea, useFields } from "../ui/forms.js";
import { Link } from "../ui/link.js";
import { Empty, Page } from "../ui/page.js";
import { type Tagged, useEvery, usePaged } from "../ui/reading.js";
import { type Column, PagedTable } from "../ui/table.js";
import { Connectors } from "./connectors.js";

export function QueriesPage() {
  const [, navigate] = useLocation();
  const isAdmin = useSession().can("admin");
  const queries = usePaged<OfferedQuery>("/queries");
  const columns: Column<OfferedQuery>[] = [
    {
      header: "Query",
      kind: "main",
      cell: ({ name, description }) => (
        <>
          {isAdmin ? <Link href={`/queries/${name}`}>{name}</Link> : <strong>{name}</strong>}
          <small className="whole">{description}</small>
        </>
      ),
    },
    { header: "Parameters", cell: ({ parameters }) => parameters.map(({ name }) => name).join(", ") },
  ];
  const create = isAdmin && (
    <Opener label="New query" icon={Plus} primary>
      {(close) => <QueryDialog onDone={({ name }) => navigate(`/queries/${name}`)} onClose={close} />}
    </Opener>
  );
  const empty = (
    <Empty icon={Database} title="No named queries yet">
      Connect a database and write a SELECT. An agent with <code>kb_data</code> can run it, and writes no SQL itself.
    </Empty>
  );
  return (
    <Page title="Named queries" lead="What agents may read from your own databases." actions={create}>
      <PagedTable label="Named queries" list={queries} columns={columns} keyOf={({ name }) => name} empty={empty} />
      {isAdmin && <Connectors />}
    </Page>
  );
}

interface DialogProps {
  query?: Query<Tagged<NamedQuery>>;
  onDone: (saved: NamedQuery) => void;
  onClose: () => void;
}

export function QueryDialog({ query, ...dialog }: DialogProps) {
  const edit = useEdit(query);
  const { base } = edit;
  const connectors = useEvery<Connector>("/connectors").data;
  const brief = (parameter: object) => JSON.stringify(parameter, (_, value: unknown) => value ?? undefined);
  const [{ name, parameters, maxRows, ...texts }, field] = useFields({
    name: base?.name ?? "",
    connector: base?.connector ?? "",
    description: base?.description ?? "",
    sql: base?.sql ?? "",
    parameters: base?.parameters.length ? `[\n${base.parameters.map(brief).join(",\n")}\n]` : "",
    maxRows: `${base?.maxRows ?? ""}`,
  });
  const save = async (client: AgentsClient) =>
    edit.send<NamedQuery>(client, "PUT", path`/queries/${name}`, {
      ...texts,
      parameters: parseTyped(parameters.trim() || "[]", "the parameters"),
      maxRows: maxRows ? Number(maxRows) : undefined,
      // PUT replaces the whole query, so what has no field here is sent back as it was.
      entityTypes: base?.entityTypes,
      path: base?.path,
      timeoutMs: base?.timeoutMs,
    });
  return (
    <FormDialog
      {...dialog}
      title={base ? `Edit ${base.name}` : "New query"}
      confirm="Save"
      replaces={{ edit, advice: KEEPS_TYPED_FIELDS }}
      action={save}
    >
      <div className="field-row">
        {!base && <Input label="Name" placeholder="open-orders" {...NAME_FIELD} {...field("name")} />}
        <Select label="Connector" required {...field("connector")}>
          <option value="">{connectors?.length === 0 ? "Add a connector first" : "Choose…"}</option>
          {connectors?.map(({ name }) => (
            <option key={name}>{name}</option>
          ))}
        </Select>
        <Input label="Rows, at most" type="number" min={1} {...field("maxRows")} />
      </div>
      <Input label="Description" hint="Tells the model when to choose it." required {...field("description")} />
      <TextArea
        label="SQL"
        hint="One SELECT. $1 is the first parameter."
        className="eli-code"
        rows={4}
        spellCheck={false}
        required
        {...field("sql")}
      />
      <TextArea
        label="Parameters"
        hint="A JSON list. The type subject is filled in by Ports, and never by the model."
        placeholder='[{"name": "customer", "type": "subject"}]'
        className="eli-code"
        rows={3}
        spellCheck={false}
        {...field("parameters")}
      />
    </FormDialog>
  );
}
