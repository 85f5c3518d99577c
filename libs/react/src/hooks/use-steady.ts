"use client";

import { useEffect, useLayoutEffect, useRef, useState } from "react";

import { useStable } from "./use-stable.js";

// Longer than a double click, and than a hand takes to stop a click that was meant for what was there before.
const SETTLE_MS = 1000;
// No event tells of a move that something else on the page has caused.
const LOOK_EVERY_MS = 100;

interface Sighting {
  meaning: string;
  onScreen: string;
  inLayout: string;
  since: number;
}

/**
 * Whether an element has stood still, with the same `meaning`, for long enough that a press on it was meant for it.
 * `steady` is for display. Ask `isSteady` at the press, since the element may have moved an instant ago.
 */
export function useSteady<Target extends HTMLElement>(meaning: string) {
  const ref = useRef<Target>(null);
  const last = useRef<Sighting>(undefined);
  const [steady, setSteady] = useState(false);
  const isSteady = useStable(() => {
    last.current = ref.current && !document.hidden ? sight(ref.current, meaning, last.current) : undefined;
    const settled = last.current !== undefined && performance.now() - last.current.since >= SETTLE_MS;
    setSteady(settled);
    return settled;
  });
  useLayoutEffect(() => void isSteady());
  useEffect(() => {
    const timer = setInterval(isSteady, LOOK_EVERY_MS);
    return () => clearInterval(timer);
  }, [isSteady]);
  return { ref, steady, isSteady };
}

function sight(element: HTMLElement, meaning: string, last: Sighting | undefined): Sighting {
  const { x, y } = element.getBoundingClientRect();
  let [left, top, extent] = [x, y, 0];
  for (let outer = element.parentElement; outer; outer = outer.parentElement) {
    left += outer.scrollLeft;
    top += outer.scrollTop;
    // A page that gets shorter is scrolled by the browser.
    extent += outer.scrollHeight;
  }
  const onScreen = [x, y].map(Math.round).join();
  const inLayout = [left, top, extent].map(Math.round).join();
  // Where the layout is the same, it was the reader who scrolled.
  const still = last?.meaning === meaning && (last.onScreen === onScreen || last.inLayout === inLayout);
  return { meaning, onScreen, inLayout, since: still ? last.since : performance.now() };
}
