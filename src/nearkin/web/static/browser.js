// Entry point for a browser tab, where messages are HTTP requests.

import { mountPage } from "./app.js";
import { ConnectionError } from "./protocol.js";

const POLL_INTERVAL_MS = 1000;
const token = new URLSearchParams(location.search).get("token") ?? "";

async function postMessage(body) {
  let response, buffer;
  try {
    response = await fetch("message", { method: "POST", headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" }, body });
    buffer = await response.arrayBuffer();
  } catch {
    throw new ConnectionError("The server is gone. Start nearkin again and open the address that it prints.");
  }
  if (response.ok) return buffer;
  const reason = new TextDecoder().decode(buffer);
  throw response.status === 403 ? new ConnectionError(reason) : new Error(reason);
}

const page = mountPage(document.body, postMessage, { keyTarget: document });
page.subscribe(["dataset"], ({ dataset }) => dataset && (document.title = `${dataset.title} · nearkin`));
setInterval(() => document.hidden || page.pollStatus(), POLL_INTERVAL_MS);
document.addEventListener("visibilitychange", () => page.pollStatus());
