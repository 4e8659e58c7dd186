// Shows a program's output as a terminal would: in colour, and without its control codes.
import { h } from "./dom.js";

/* eslint-disable no-control-regex -- control codes are what this file is about */
// A CSI sequence with its parameters and last letter, a title or link, or any other control code.
const controlCode = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*|\x1b[ -/]*[0-~]|[\0-\x08\x0b-\x1f\x7f]/g;
/* eslint-enable no-control-regex */

const colours = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
// Beyond this the rest is plain, so that no output can make the page crawl.
const maxSpans = 5000;

/**
 * Of the ways to style text, only bold and the 16 colours are kept.
 * @param {{ colour: string, bold: boolean }} style
 * @param {string} parameters
 */
function restyle(style, parameters) {
  const codes = parameters.split(";").map(Number);
  for (let code; (code = codes.shift()) !== undefined; ) {
    if (code === 0 || code === 1 || code === 22) style.bold = code === 1;
    if (code === 0 || code === 38 || code === 39) style.colour = "";
    // These two take a colour's number, or its red, green and blue.
    if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4);
    style.colour = colours[code - 30] ?? colours[code - 90] ?? style.colour;
  }
}

/** A progress bar draws its line over and over, and the last drawing stays. */
const lastDrawing = (/** @type {string} */ line) => line.split("\r").findLast(Boolean) ?? "";

/** @param {string} output */
export function terminalText(output) {
  const text = output.replace(/\n$/, "").split("\n").map(lastDrawing).join("\n");
  const style = { colour: "", bold: false };
  /** @type {(Node | string)[]} */
  const nodes = [];
  let from = 0;
  const addUpTo = (/** @type {number} */ end) => {
    const className = `${style.colour}${style.bold ? " bold" : ""}`;
    if (end > from) nodes.push(className ? h("span", { className }, text.slice(from, end)) : text.slice(from, end));
  };
  for (const { 0: code, 1: parameters = "", 2: letter, index } of text.matchAll(controlCode)) {
    if (nodes.length >= maxSpans) return [...nodes, text.slice(from).replace(controlCode, "")];
    addUpTo(index);
    from = index + code.length;
    if (letter === "m") restyle(style, parameters);
  }
  addUpTo(text.length);
  return nodes;
}
