/** The browser's storage, which a page may be refused or may have filled. A chat then goes on without it. */

type Area = "localStorage" | "sessionStorage";

export function readStored<Value>(area: Area, name: string): Value | undefined {
  try {
    return (JSON.parse(globalThis[area].getItem(name) ?? "null") as Value | null) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Undefined removes it. */
export function store(area: Area, name: string, value: unknown): void {
  try {
    if (value === undefined) globalThis[area].removeItem(name);
    else globalThis[area].setItem(name, JSON.stringify(value));
  } catch {
    return;
  }
}
