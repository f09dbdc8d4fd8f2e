// Entry point for a notebook output, where messages use the widget's comm channel.

import { mountPage } from "./app.js";
import { ConnectionError } from "./protocol.js";

// A kernel that is running a cell replies late, so after this timeout the page warns but still waits.
const REPLY_TIMEOUT_MS = 5000;
const TIMEOUT_MESSAGE = "Waiting for Python: the kernel is busy or has stopped. Nothing is saved until it replies.";

export function renderWidget({ model, el }, stylesheet) {
  const pendingRequests = new Map();

  function sendRequest(body) {
    const requestId = String(Math.random()); // Unique across all views of the widget.
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => page.setState({ connectionError: TIMEOUT_MESSAGE }), REPLY_TIMEOUT_MS);
      pendingRequests.set(requestId, ({ buffer, byteOffset, byteLength }) => {
        clearTimeout(timer);
        resolve(buffer.slice(byteOffset, byteOffset + byteLength));
      });
      try {
        model.send({ requestId, body });
      } catch {
        clearTimeout(timer);
        reject(new ConnectionError("The kernel is gone. Run the cell again."));
      }
    });
  }

  function handleReply({ requestId }, buffers) {
    if (!requestId) return page.pollStatus();
    pendingRequests.get(requestId)?.(buffers[0]);
    pendingRequests.delete(requestId);
  }

  // Without this attribute, JupyterLab deletes the cell when D is pressed twice.
  const host = el.appendChild(document.createElement("div"));
  host.dataset.lmSuppressShortcuts = "true";
  const shadowRoot = host.attachShadow({ mode: "open" });
  shadowRoot.appendChild(document.createElement("style")).textContent = stylesheet;

  model.on("msg:custom", handleReply);
  const isDark = document.body.dataset.jpThemeLight === "false" || document.body.matches(".vscode-dark");
  const page = mountPage(shadowRoot, sendRequest, { theme: isDark ? "dark" : "light" });
  host.addEventListener("pointerenter", () => page.pollStatus());
  return () => model.off("msg:custom", handleReply);
}
