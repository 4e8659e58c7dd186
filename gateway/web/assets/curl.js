// The same call as a shell command, with a button that copies it.
import { byId } from "./dom.js";

const command = byId("curl", HTMLElement);
const button = byId("copy", HTMLButtonElement);

const quoted = (/** @type {string} */ text) => `'${text.replaceAll("'", String.raw`'\''`)}'`;

/** @param {import("./api.js").Job} job */
function curlFor({ route, body, withKey }) {
  const url = quoted(new URL(".", location.href).href + route.slice(1)).replace("{id}", `'"$session"'`);
  const lines = [
    `curl -s ${url}`,
    withKey && `-H "X-API-Key: $TOLLBOX_API_KEY"`,
    `-H "Idempotency-Key: $(openssl rand -hex 16)"`,
    `-H 'Content-Type: application/json'`,
    `-d ${quoted(body)}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}

/** @param {import("./api.js").Job} job A route with {id} is given a new session. */
export function showCurl(job) {
  const start = `session=$(${curlFor({ ...job, route: "/sessions", body: "{}" })} | jq -r .sessionId)\n`;
  command.textContent = (job.route.includes("{id}") ? start : "") + curlFor(job);
  button.textContent = "Copy";
}

async function copy() {
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // A page has no clipboard over plain HTTP.
    getSelection()?.selectAllChildren(command);
    button.textContent = "Selected: now copy it";
  }
}

export const startCurl = () => button.addEventListener("click", () => void copy());
