import { EliChat, EliProvider } from "@eli-ai/react";
import "@eli-ai/react/styles.css";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

async function fromBackend(path: string, method = "GET") {
  const response = await fetch(path, { method });
  if (!response.ok) throw new Error(`${path} answered with status ${response.status}.`);
  return response.text();
}

const baseUrl = await fromBackend("/ports-url");
// The thread is in the address, so a reload finds it again.
const threadId = new URLSearchParams(location.search).get("chat") || "first";

createRoot(document.getElementById("app")!).render(
  <StrictMode>
    <header>
      <h1>Lamp shop support</h1>
      <button className="eli-button" onClick={() => location.assign(`?chat=${Date.now()}`)}>
        New chat
      </button>
    </header>
    <EliProvider baseUrl={baseUrl} getToken={() => fromBackend("/ports-token", "POST")}>
      <EliChat
        agent="support"
        threadId={threadId}
        welcome={<p>Ask about an order or our policies. If something arrived broken, send us a photo.</p>}
      />
    </EliProvider>
  </StrictMode>,
);
