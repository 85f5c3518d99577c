/** Another project's use of both entry points. */

import { createAgentsClient, EliAgentRunner, EliAgents, EliChat, EliProvider, EliRunDetail } from "@eli-ai/react/agents";
import { useEliMutation, useEliQuery } from "@eli-ai/react/hooks";
import { renderToString } from "react-dom/server";

function Cost({ runId }: { runId: string }) {
  const run = useEliQuery([runId], (client, signal) => client.getRun(runId, { signal }));
  const flag = useEliMutation((client, comment: string) => client.recordFeedback(runId, { kind: "flag", comment }));
  // @ts-expect-error The types must be real ones, and not `any`.
  run.data?.noSuchField;
  return <button onClick={() => flag.mutate("Too dear.")}>{run.data?.costUsd.toFixed(2)}</button>;
}

export async function main(baseUrl: string, token: string, input: string) {
  let tokensFetched = 0;
  const getToken = () => (tokensFetched++ ? token : "eli_et_expired");
  const client = createAgentsClient({ baseUrl, getToken });
  const { id } = await client.createRun("helper", { input });
  const frames: string[] = [];
  for await (const frame of client.streamRun(id)) frames.push(frame.type);
  const html = renderToString(
    <EliProvider baseUrl={baseUrl} getToken={getToken}>
      <EliAgentRunner agent="helper" />
      <EliAgents />
      <EliChat agent="helper" threadId="t" handlers={{ add: { run: ({ sku }: { sku: string }) => sku.length } }} />
      <EliRunDetail runId={id} showCancel />
      <Cost runId={id} />
    </EliProvider>,
  );
  const { answer } = await client.getRun(id);
  const steps = (await client.listSteps(id)).items.length;
  return { frames, answer, steps, tokensFetched, html, styles: import.meta.resolve("@eli-ai/react/styles.css") };
}
