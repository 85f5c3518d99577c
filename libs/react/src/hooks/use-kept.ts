"use client";

import { useState } from "react";

/** Every item that has been `current`, in the order of its arrival, so that none takes another's place on the page. */
export function useKept<Item extends { id: string }>(current: Item[]) {
  const [kept, setKept] = useState(current);
  const arrived = current.filter((item) => !kept.some(({ id }) => id === item.id));
  if (arrived.length) setKept([...kept, ...arrived]);
  const marked = kept.map((item) => {
    const latest = current.find(({ id }) => id === item.id);
    return { item: latest ?? item, isCurrent: latest !== undefined };
  });
  return { kept: marked, clear: () => setKept(current) };
}
