import type { Agent } from "../../src/agents.js";
import { Select } from "../ui/forms.js";
import { useEvery } from "../ui/reading.js";

export function AgentChoice({ value, onChange }: { value: string; onChange: (slug: string) => void }) {
  const slugs = useEvery<Agent>("/agents").data?.map((agent) => agent.slug);
  return (
    <Select label="Agent" required value={value} onChange={onChange}>
      <option value="">{slugs?.length === 0 ? "Create an agent first" : "Choose…"}</option>
      {[...new Set([...(slugs ?? []), value])].filter(Boolean).map((slug) => (
        <option key={slug}>{slug}</option>
      ))}
    </Select>
  );
}
