// JSON as receipts need it: no integer is rounded, and a duplicate key is refused.

/**
 * @typedef {null | boolean | number | bigint | string | JsonList | JsonObject} Json
 * @typedef {Json[]} JsonList
 * @typedef {Map<string, Json>} JsonObject
 */

/**
 * @param {string} text
 * @returns {Json}
 */
export function parse(text) {
  // The browser judges the syntax, so that what follows may take it for granted.
  JSON.parse(text);
  const tokens = text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s[\]{}:,]+/g);
  const next = () => tokens.next().value?.[0] ?? "";

  /** @type {(token: string) => Json} */
  const value = (token) => {
    if (token === "[") {
      const items = [];
      for (let item = next(); item !== "]"; item = next()) items.push(value(item));
      return items;
    }
    if (token === "{") {
      const members = new Map();
      for (let name = next(); name !== "}"; name = next()) {
        if (members.has(JSON.parse(name))) throw new SyntaxError(`The key ${name} comes twice.`);
        members.set(JSON.parse(name), value(next()));
      }
      return members;
    }
    if (/^-?\d+$/.test(token)) return BigInt(token);
    const scalar = JSON.parse(token);
    if (scalar === Infinity || scalar === -Infinity) throw new SyntaxError(`${token} is too large.`);
    return scalar;
  };
  return value(next());
}

/**
 * RFC 8785, except that integers keep all their digits.
 * @param {Json} value
 * @returns {string}
 */
export function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!(value instanceof Map)) return typeof value === "bigint" ? `${value}` : JSON.stringify(value);
  const members = [...value].sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, member]) => `${canonical(name)}:${canonical(member)}`).join()}}`;
}

/**
 * Indented for people. What is short stays on one line.
 * @param {Json} value
 * @returns {string}
 */
export function pretty(value, indent = "") {
  if (!(value instanceof Map || Array.isArray(value))) return canonical(value);
  const inner = `${indent}  `;
  const [open, close] = value instanceof Map ? "{}" : "[]";
  const parts =
    value instanceof Map
      ? [...value].map(([name, member]) => `${canonical(name)}: ${pretty(member, inner)}`)
      : value.map((item) => pretty(item, inner));
  const line = `${open}${parts.join(", ")}${close}`;
  if (inner.length + line.length <= 48) return line;
  return `${open}\n${inner}${parts.join(`,\n${inner}`)}\n${indent}${close}`;
}

/**
 * The member at that path, or null.
 * @param {Json} value
 * @param {...string} path
 */
export function at(value, ...path) {
  for (const name of path) value = value instanceof Map ? (value.get(name) ?? null) : null;
  return value;
}
