// The live figures.
import { keyField, read, server } from "./api.js";
import { byId } from "./dom.js";

/**
 * @import { Stats } from "./api.js"
 * @typedef {{ services: Record<string, string>, runtimes: Record<string, { status: string }>,
 *   paused: { all: boolean, operations: string[] } }} Health
 */

/**
 * @param {string} id
 * @param {string} text
 */
function write(id, text, tone = "") {
  const element = byId(id, HTMLElement);
  // Writing the same again would have a screen reader say it again.
  if (element.textContent !== text) element.textContent = text;
  for (const each of ["good", "warn", "bad"]) element.classList.toggle(each, tone === each);
}

async function showHealth() {
  /** @type {Health | undefined} */
  const health = await read("/health.json").catch(() => undefined);
  if (!health) {
    write("status", "Offline", "bad");
    return write("trouble", "The server does not answer.");
  }
  const services = Object.keys(health.services).filter((name) => health.services[name] !== "ok");
  const runtimes = Object.keys(health.runtimes).filter((name) => health.runtimes[name]?.status !== "ok");
  const down = services.length > 0 ? services : runtimes;
  const { all, operations } = health.paused;
  if (services.length > 0) write("status", "Degraded", "bad");
  else if (operations.length > 0) write("status", all ? "Paused" : "Partly paused", "warn");
  else write("status", "Open", "good");
  const troubles = [
    down.length > 0 && `Not available: ${down.join(", ")}.`,
    operations.length > 0 && `The operator has paused ${all ? "all new jobs" : operations.join(", ")}. Try again later.`,
  ];
  write("trouble", troubles.filter(Boolean).join(" "));
}

async function showStats() {
  if (server.needsKey && (!keyField.value || byId("job", HTMLElement).hidden)) return;
  /** @type {Stats | undefined} */
  const stats = await read("/stats").catch(() => undefined);
  write("executions", stats?.executions.toLocaleString("en") ?? "–");
  write("latency", stats?.executions ? `${Math.round(stats.avgLatencyMs).toLocaleString("en")} ms` : "–");
}

export const showStatus = () => Promise.all([showHealth(), showStats()]);
