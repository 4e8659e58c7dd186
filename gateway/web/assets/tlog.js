// C2SP proofs, checkpoints and keys, on the browser's own SHA-256 and Ed25519. docs/receipts.md
// gives the rules.

/**
 * @typedef {Uint8Array<ArrayBuffer>} Bytes
 * @typedef {{ text: string, name: string, id: string, publicKey: CryptoKey }} Key
 * @typedef {{ body: string, origin: string, size: bigint, root: Bytes,
 *   signatures: { name: string, bytes: Bytes }[] }} Checkpoint
 * @typedef {{ index: bigint, path: Bytes[], checkpoint: Checkpoint }} Proof
 * @typedef {{ receipt: string, tlogProof: string }} Proved
 * @typedef {{ key: Key, lastSize?: bigint }} Link
 */

/** The evidence is wrong, as opposed to being out of reach. */
export class Mismatch extends Error {}

const utf8 = (/** @type {string} */ text) => new TextEncoder().encode(text);

/** @param {Uint8Array} bytes */
export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** @param {string} digits */
export const fromHex = (digits) => Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16));

/** @param {string} text */
export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** @param {...(string | Bytes)} parts */
export async function sha256(...parts) {
  const joined = await new Blob(parts).arrayBuffer();
  return new Uint8Array(await crypto.subtle.digest("SHA-256", joined));
}

/** @param {string} entry */
export const leafHash = (entry) => sha256("\x00", entry);

/**
 * @param {string} text
 * @returns {Promise<Key>}
 */
export async function parseKey(text) {
  const [, name, id, encoded] = /^([^+\s]+)\+([0-9a-f]{8})\+(A[Q-Za-f][A-Za-z0-9+/]{42})$/.exec(text) ?? [];
  if (!name || !id || !encoded) {
    throw new Error("The log’s key must look like example.com/log+702f3c70+AepK…");
  }
  const bytes = fromBase64(encoded);
  if (!toHex(await sha256(name, "\n", bytes)).startsWith(id)) {
    throw new Error("The log’s key does not match its own id. Copy it again.");
  }
  const publicKey = await crypto.subtle
    .importKey("raw", bytes.slice(1), "Ed25519", false, ["verify"])
    .catch((cause) => {
      throw new Error("This browser cannot check Ed25519 signatures. Use a newer one.", { cause });
    });
  return { text, name, id, publicKey };
}

const hashLine = String.raw`[A-Za-z0-9+/]{43}=\n`;
const proofForm = new RegExp(
  String.raw`^c2sp\.org/tlog-proof@v1\n(?:extra .*\n)?index (\d+)\n((?:${hashLine})*)\n` +
    String.raw`((.+)\n(\d+)\n(${hashLine})(?:.+\n)*)\n` +
    String.raw`((?:— \S+ (?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?\n)+)$`,
);

/**
 * @param {string} text
 * @returns {Proof}
 */
export function parseProof(text) {
  const [, index, path = "", body = "", origin = "", size = "", root = "", signed = ""] =
    proofForm.exec(text) ?? [];
  if (!index) throw new Mismatch("The server’s proof is not a C2SP tlog-proof.");
  const lines = (/** @type {string} */ block) => block.split("\n").slice(0, -1);
  const signatures = lines(signed).map((line) => {
    const [, name = "", encoded = ""] = line.split(" ");
    return { name, bytes: fromBase64(encoded) };
  });
  const checkpoint = { body, origin, size: BigInt(size), root: fromBase64(root), signatures };
  return { index: BigInt(index), path: lines(path).map(fromBase64), checkpoint };
}

/**
 * Whether the path leads from the leaf to the checkpoint's root: RFC 9162, section 2.1.3.2.
 * @param {Bytes} leaf
 * @param {Proof} proof
 */
export async function includes(leaf, { index, path, checkpoint }) {
  let [hash, last] = [leaf, checkpoint.size - 1n];
  if (index > last) return false;
  for (const sibling of path) {
    if (last === 0n) return false;
    if (index === last) while (index % 2n === 0n) [index, last] = [index / 2n, last / 2n];
    hash = await (index % 2n ? sha256("\x01", sibling, hash) : sha256("\x01", hash, sibling));
    [index, last] = [index / 2n, last / 2n];
  }
  return last === 0n && toHex(hash) === toHex(checkpoint.root);
}

/**
 * @param {Checkpoint} checkpoint
 * @param {Key} key
 */
async function isSignedBy({ body, origin, signatures }, key) {
  const verdicts = signatures
    .filter(({ name, bytes }) => name === key.name && toHex(bytes).startsWith(key.id))
    .map(({ bytes }) => crypto.subtle.verify("Ed25519", key.publicKey, bytes.slice(4), utf8(body)));
  return origin === key.name && verdicts.length > 0 && (await Promise.all(verdicts)).every(Boolean);
}

/**
 * The key that `key` handed over to, if this entry is proved to say so.
 * @param {Key} key
 * @param {Proved} handover
 */
async function successor(key, { receipt, tlogProof }) {
  const [proof, entry] = [parseProof(tlogProof), JSON.parse(receipt)];
  if (entry.kind !== "key" || entry.previousKey !== key.text) return undefined;
  if (!(await includes(await leafHash(receipt), proof))) return undefined;
  if (!(await isSignedBy(proof.checkpoint, key))) return undefined;
  const next = await parseKey(entry.key);
  return next.name === key.name ? { next, size: proof.index + 1n } : undefined;
}

/**
 * The pinned key and its successors, oldest first. A handover that proves nothing is skipped.
 * @param {Key} pinned
 * @param {Proved[]} handovers
 */
export async function followHandovers(pinned, handovers) {
  /** @type {Link} */
  let newest = { key: pinned };
  const chain = [newest];
  for (const handover of handovers) {
    const found = await successor(newest.key, handover).catch(() => undefined);
    if (!found) continue;
    newest.lastSize = found.size;
    newest = { key: found.next };
    chain.push(newest);
  }
  return chain;
}

/**
 * The newest key that signed. A retired one counts only up to its handover.
 * @param {Checkpoint} checkpoint
 * @param {Link[]} chain
 */
export async function signerOf(checkpoint, chain) {
  for (const { key, lastSize = checkpoint.size } of chain.toReversed()) {
    if (!(await isSignedBy(checkpoint, key))) continue;
    if (checkpoint.size <= lastSize) return key;
    throw new Mismatch(`It is signed only by key ${key.id}, which was retired at size ${lastSize}.`);
  }
  throw new Mismatch(`Neither key ${chain[0]?.key.id} nor a successor signed this checkpoint.`);
}
