// The session in which cells run. The first cell starts it, and it stops when the page closes.
import { keyField, Refusal, runJob, stopSession } from "./api.js";
import { byId } from "./dom.js";

/** @typedef {{ id: string, key: string }} Session */

/** @type {Session | undefined} */
let session;

/** Another key cannot reach the session. */
export const sessionId = () => (session?.key === keyField.value.trim() ? session.id : undefined);

/** @param {Session | undefined} next */
function remember(next) {
  session = next;
  dispatchEvent(new Event("session"));
}

async function stop() {
  const ended = session;
  remember(undefined);
  // If this is lost, the session runs out by itself.
  if (ended) await stopSession(ended.id, ended.key).catch(() => undefined);
}

/**
 * Runs a cell, after starting a session if there is none.
 * @param {string} route with {id} in place of the session's
 * @param {string} body
 */
export async function runInSession(route, body) {
  if (!sessionId()) {
    await stop();
    const key = keyField.value.trim();
    remember({ id: JSON.parse(await runJob({ route: "/sessions", body: "{}", withKey: true })).sessionId, key });
  }
  try {
    return await runJob({ route: route.replace("{id}", session?.id ?? ""), body, withKey: true });
  } catch (error) {
    if (!(error instanceof Refusal && /^(session_(?!busy)|no_active_sandbox)/.test(error.problem.code ?? ""))) throw error;
    await stop();
    error.advice = "Run again to start a new session. It will not have this one’s variables or files.";
    throw error;
  }
}

export function startSessions() {
  byId("stop-session", HTMLButtonElement).addEventListener("click", () => void stop());
  addEventListener("pagehide", () => void stop());
}
