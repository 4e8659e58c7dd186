/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new TypeError(`The page has no ${type.name} #${id}.`);
  return element;
}

/**
 * Makes an element. A string among its children is always text.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * A list's terms and their descriptions.
 * @param {[string, string][]} pairs
 */
export const definitions = (pairs) =>
  pairs.flatMap(([term, description]) => [h("dt", {}, term), h("dd", {}, description)]);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
