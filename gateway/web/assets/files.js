// Shows a file that a job gave: as a picture or as text where it is one, and always as a download.
import { h } from "./dom.js";
import { terminalText } from "./terminal.js";

const previewCharacters = 4000;

/** By how a file starts, since few callers say what type theirs is. */
const pictureTypes = /** @type {const} */ ([
  [/^\x89PNG/, "image/png"],
  [/^\xff\xd8\xff/, "image/jpeg"],
  [/^GIF8[79]a/, "image/gif"],
  [/^RIFF[^]{4}WEBP/, "image/webp"],
  [/^\s*(?:<[?!][^>]*>\s*)*<svg[\s>]/, "image/svg+xml"],
]);

/** @param {number} bytes */
const sizeOf = (bytes) => (bytes < 1024 ? `${bytes} B` : `${Math.round(bytes / 1024).toLocaleString("en")} KiB`);

/** @param {Uint8Array} bytes */
function textIn(bytes) {
  if (bytes.includes(0)) return "";
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return "";
  }
}

/**
 * Links and pictures are data: URLs, which do not have the page's origin. So a script in an SVG
 * cannot reach the key, even if the picture is opened in a tab of its own.
 * @param {string} name
 * @param {Uint8Array} bytes
 */
export function fileView(name, bytes) {
  const binary = Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");
  const base64 = btoa(binary);
  const download = name.slice(name.lastIndexOf("/") + 1);
  const link = h("a", { href: `data:application/octet-stream;base64,${base64}`, download }, name);
  const view = h("figure", {}, h("figcaption", {}, link, h("span", {}, sizeOf(bytes.length))));

  const type = pictureTypes.find(([start]) => start.test(binary.slice(0, 1024)))?.[1];
  const text = type || binary.startsWith("%PDF") ? "" : textIn(bytes);
  if (type) view.append(h("img", { src: `data:${type};base64,${base64}`, alt: name }));
  const preview = text.length > previewCharacters ? `${text.slice(0, previewCharacters)}…` : text;
  if (text) view.append(h("pre", { tabIndex: 0 }, ...terminalText(preview)));
  return view;
}
