import { read, Refusal, server } from "./api.js";
import { startCurl } from "./curl.js";
import { messageOf } from "./dom.js";
import { show } from "./output.js";
import { askForKey, offer, startRunner } from "./runner.js";
import { startSessions } from "./session.js";
import { showStatus } from "./status.js";
import { showPrivate, showTariff } from "./tariff.js";
import { checkLinkedReceipt, startViewer } from "./viewer.js";

const pollMs = 5000;

async function load() {
  try {
    /** @type {import("./api.js").Catalog} */
    const catalog = await read("/catalog.json");
    showTariff(catalog);
    offer(catalog);
    checkLinkedReceipt();
  } catch (error) {
    if (server.needsKey || !(error instanceof Refusal && error.status === 401)) throw error;
    server.needsKey = true;
    showPrivate();
    askForKey();
  }
}

async function poll() {
  if (!document.hidden) await showStatus();
  setTimeout(poll, pollMs);
}

startViewer();
startCurl();
startSessions();
startRunner(load);
addEventListener("ran", showStatus);
await load().catch((error) => show("no operations", `${messageOf(error)}\nPress Run to ask again.`));
await poll();
