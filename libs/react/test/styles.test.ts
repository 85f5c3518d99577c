import { build } from "vite";
import { expect, test } from "vitest";

test("a default Vite build keeps colours for a page that sets no color-scheme", async () => {
  const built = await build({
    configFile: false,
    logLevel: "silent",
    build: { write: false, rollupOptions: { input: "styles.css" } },
  });
  expect(JSON.stringify(built)).toContain("--eli-accent:#2b55c7");
});
