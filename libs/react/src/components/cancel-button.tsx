import type { Mutation } from "../hooks/use-mutation.js";

export function CancelButton({ cancelling }: { cancelling: Mutation<[], unknown> }) {
  return (
    <button type="button" className="eli-button" disabled={cancelling.pending} onClick={() => cancelling.mutate()}>
      Cancel run
    </button>
  );
}
