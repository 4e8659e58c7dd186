// The operations, their prices, and the ways to pay.
import { byId, definitions, h } from "./dom.js";

/** @import { Catalog, Operation, Price } from "./api.js" */

const classNames = new Map([
  ["tool_dry_run", "dry run"],
  ["tool", "real"],
  ["session:1", "15 min"],
]);

/** @param {Price[]} prices */
function faresOf(prices) {
  return prices.map((price) => {
    const known = classNames.get(price.class);
    if (price.varies && !known) return h("small", {}, "as you choose");
    const label = known ?? (prices.length > 1 ? price.class.replace(/.*\./, "") : "");
    return h("span", {}, h("small", {}, label && `${label} `), `$${price.amount}`);
  });
}

/**
 * @param {Operation} operation
 * @param {Node[]} more
 */
function row({ route, prices, description }, ...more) {
  const fare = h("div", { className: "fare" }, h("span", {}, `POST ${route}`));
  if (prices.length > 0) {
    fare.append(h("span", { className: "leader" }), h("span", { className: "amounts" }, ...faresOf(prices)));
  }
  return h("li", {}, fare, h("p", {}, description), ...more);
}

/**
 * The tools share a route and its prices.
 * @param {Operation[]} tools
 */
function toolRows(tools) {
  if (!tools[0]) return [];
  const list = definitions(tools.map(({ name, description }) => [name, description]));
  const summary = h("summary", {}, tools.length === 1 ? "The tool" : `The ${tools.length} tools`);
  const description = "Runs a built-in tool. POST /exec/simulate does a dry run for free.";
  return [row({ ...tools[0], description }, h("details", {}, summary, h("dl", { className: "notes" }, ...list)))];
}

/**
 * What is done in a session comes after starting one, and credit comes last.
 * @param {Operation} operation
 */
const rank = ({ name, route }) => (name === "credits" ? 2 : Number(route.includes("{")));

/** @param {Catalog} catalog */
export function showTariff({ operations, payment }) {
  byId("board", HTMLElement).replaceChildren(
    ...toolRows(operations.filter(({ isTool }) => isTool)),
    ...operations.filter(({ isTool }) => !isTool).sort((a, b) => rank(a) - rank(b)).map((operation) => row(operation)),
  );
  if (!payment) return;
  byId("operations-title", HTMLElement).textContent = "Operations and prices";
  byId("terms", HTMLElement).textContent = `It pays by the call, in ${payment.currency}, with no account.`;
  byId("paying", HTMLElement).hidden = false;
  const ways = definitions(payment.ways.map(({ title, description }) => [title, description]));
  byId("ways", HTMLElement).replaceChildren(...ways);
}

export function showPrivate() {
  byId("agents-hint", HTMLElement).hidden = false;
  byId("terms", HTMLElement).textContent = "This server takes keys, and no payments.";
  byId("board", HTMLElement).replaceChildren(h("li", {}, h("p", {}, "Give a key above to see them.")));
}
