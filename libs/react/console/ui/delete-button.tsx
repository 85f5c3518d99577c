import type { ReactNode } from "react";
import { useLocation } from "wouter";

import { Confirmed } from "./forms.js";

interface Props {
  name: string;
  /** Of the API. */
  route: string;
  /** The page to go to afterwards. */
  leaveFor: string;
  /** What else goes, and what stays. */
  children: ReactNode;
}

/** Deletes what the page is about, after asking. */
export function DeleteButton({ name, route, leaveFor, children }: Props) {
  const [, navigate] = useLocation();
  return (
    <Confirmed
      title={`Delete ${name}?`}
      confirm="Delete"
      danger
      action={(client) => client.request("DELETE", route)}
      onDone={() => navigate(leaveFor)}
    >
      <p>{children}</p>
    </Confirmed>
  );
}
