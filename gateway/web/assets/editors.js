// The operations that run code, and how each is typed into the page.

/**
 * @typedef {object} Editor
 * @property {string} label
 * @property {string} [field] The input is this member's text. Without one it is the request's JSON.
 * @property {string} [sample] Without one, the catalog's example is shown.
 * @property {boolean} [timed] It takes `timeout_ms` from the form.
 * @property {string} moreTime How to get more time.
 */

const raiseLimit = "Raise the time limit above, or make the code faster.";

/** @type {Map<string, Editor>} */
export const editors = new Map([
  [
    "exec",
    {
      label: "Bash",
      field: "command",
      sample: "python3 -c 'print(6 * 7)'\nnode --version",
      timed: true,
      moreTime: raiseLimit,
    },
  ],
  [
    "tool_compute_sandbox",
    {
      label: "Python",
      field: "python_code",
      sample: "result = math.factorial(25)",
      moreTime: "This operation’s limit is fixed, so choose exec for longer work.",
    },
  ],
  [
    "sandbox_code",
    {
      label: "Cell",
      field: "code",
      sample: "total = 6 * 7\ntotal",
      timed: true,
      moreTime: raiseLimit,
    },
  ],
  [
    "sandbox.run",
    { label: "Request, as JSON", moreTime: "Raise limits.wallTimeMs or limits.cpuMillis in the request." },
  ],
  [
    "browser",
    {
      label: "Request, as JSON",
      // It needs no host to be allowed.
      sample: JSON.stringify(
        {
          html: "<h1>Hello</h1><input>",
          script: "await page.fill('input', 'from a sandbox');",
          outputs: ["screenshot", "text"],
        },
        null,
        2,
      ),
      moreTime: "Raise timeout_ms in the request.",
    },
  ],
]);
