// Follows a guide from top to bottom, as its reader would. It knows these kinds of code block:
//
//   sh     is typed into a terminal. A last line that starts the server keeps running to the end.
//   text   is what the block before it prints, with "…" for what varies. That block must succeed,
//          unless a line here starts with "error:", and then it must fail.
//   json   is an MCP client's config, unless it is a file.
//   any    is a file, if the sentence before it ends in "as `NAME`:".

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";

import { whileServing } from "./launch.ts";
import { readPage } from "./manual.ts";
import { clientInfo, expectAnswer } from "./mcp.ts";
import { checkout, shell } from "./shell.ts";

interface Block {
  language: string;
  text: string;
  /** The prose since the block before. */
  prose: string;
  /** The text block that follows, if one does. */
  shown: string;
}

function blocksIn(page: string): Block[] {
  const all = [...readPage(page).matchAll(/([^]*?)^```(\w+)\n([^]*?)^```$/gm)];
  const blocks = all.map(([, prose = "", language = "", text = ""], index) => {
    const [, , nextLanguage, nextText = ""] = all[index + 1] ?? [];
    return { language, text, prose, shown: nextLanguage === "text" ? nextText : "" };
  });
  return blocks.filter(({ language }) => language !== "text");
}

/** The lines that are shown must be among those that were printed, in that order. */
function expectShown(printed: string, shown: string): void {
  const patternOf = (line: string) => line.split("…").map((part) => part.replace(/[^\w ]/g, "\\$&")).join(".*");
  const lines = shown.split("\n").filter(Boolean).map((line) => `^${patternOf(line)}$`);
  assert.match(printed, new RegExp(lines.join("[^]*?"), "m"));
}

// No test may reach a registry, so this links the tests' own copies of just the packages that are named.
const npm = `npm() {
  for name in "\${@:2}"; do
    test -d "$PACKAGES/$name"
    mkdir -p "$(dirname "node_modules/$name")"
    ln -s "$PACKAGES/$name" "node_modules/$name"
  done
}`;

export interface Setting {
  /** The reader starts here, and it is their home. */
  folder: string;
  /** What a server that already runs there has printed. It takes the place of `scripts/run`. */
  serverOutput?: string;
  variables?: Record<string, string>;
  /** Puts this reader's values in place of the guide's. `printed` is all that they have seen so far. */
  fillIn: (text: string, printed: string) => string;
  /** Does what a guide asks for in words, before the block that follows them. */
  chores?: Record<string, (printed: string) => Promise<void> | void>;
}

class Reader {
  readonly #setting: Setting;
  readonly #choresLeft: Set<string>;
  /** A script that gives a new shell the exported variables and the folder that the last one had. */
  readonly #terminal: string;
  #printed = "";

  constructor(setting: Setting) {
    this.#setting = setting;
    this.#choresLeft = new Set(Object.keys(setting.chores ?? {}));
    mkdirSync(join(setting.folder, ".tmp"));
    this.#terminal = join(setting.folder, ".terminal");
    writeFileSync(this.#terminal, "");
  }

  async follow(blocks: Block[]): Promise<string> {
    for (const [index, block] of blocks.entries()) {
      await this.#doChores(block.prose);
      const text = this.#setting.fillIn(block.text, this.#printed);
      const shown = this.#setting.fillIn(block.shown, this.#printed);
      const file = /as\s`([\w.]+)`:\s*$/.exec(block.prose)?.[1];
      const [, setUp, server] = /^([^]*?)^(tollbox up .*)\n$/m.exec(text) ?? [];
      if (file) {
        await this.#type(`cat > ${file} <<'END'\n${text}END`);
      } else if (block.language === "json") {
        await callByMcp(text);
      } else if (text === "scripts/run\n") {
        expectShown(this.#setting.serverOutput ?? assert.fail("No server runs."), shown);
      } else if (server) {
        await this.#type(setUp ?? "");
        await this.#serve(server, shown, blocks.slice(index + 1));
        break;
      } else {
        assert.equal(block.language, "sh", `A reader cannot tell what to do with:\n${text}`);
        await this.#type(text, shown);
      }
    }
    assert.deepEqual([...this.#choresLeft], [], "The guide no longer asks for these.");
    return this.#printed;
  }

  async #doChores(prose: string): Promise<void> {
    for (const words of this.#choresLeft) {
      if (!prose.replaceAll("\n", " ").includes(words)) continue;
      await this.#setting.chores?.[words]?.(this.#printed);
      this.#choresLeft.delete(words);
    }
  }

  async #type(commands: string, shown = ""): Promise<void> {
    const { folder, variables } = this.#setting;
    assert.doesNotMatch(commands, /(?<!--public-url )https?:\/\/(?!127\.0\.0\.1)/, "Nothing may leave this machine.");
    const script = `exec 2>&1; source "$TERMINAL"; ${npm}
      trap '{ export -p; echo "cd \${PWD@Q}"; } > "$TERMINAL"' EXIT\n${commands}`;
    const { exitCode, stdout } = await shell(folder, script, {
      variables: {
        HOME: folder,
        TMPDIR: join(folder, ".tmp"),
        XDG_STATE_HOME: join(folder, ".state"),
        TERMINAL: this.#terminal,
        PACKAGES: join(checkout, "integration-tests/node_modules"),
        ...variables,
      },
    });
    this.#printed += stdout;
    assert.equal(exitCode !== 0, /^error:/m.test(shown), `${commands}\nended with ${exitCode}:\n${stdout}`);
    expectShown(stdout, shown);
  }

  async #serve(command: string, shown: string, rest: Block[]): Promise<void> {
    const [, folder = ""] = /^declare -x PWD="(.*)"$/m.exec(readFileSync(this.#terminal, "utf8")) ?? [];
    const inTerminal = ["bash", "-c", `source "$0"; exec ${command}`, this.#terminal];
    await whileServing(inTerminal, join(folder, "data"), async (_, output) => {
      expectShown(output(), shown);
      // The reader goes on in a second terminal.
      writeFileSync(this.#terminal, "");
      await this.follow(rest);
    });
  }
}

type McpServer = { command: string; args: string[] } | { url: string; headers: Record<string, string> };

async function callByMcp(config: string): Promise<void> {
  const server = (JSON.parse(config) as { mcpServers: { tollbox: McpServer } }).mcpServers.tollbox;
  const client = new Client(clientInfo);
  try {
    await client.connect(
      "url" in server
        ? new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: server.headers } })
        : new StdioClientTransport({ ...server, stderr: "ignore" }),
    );
    const result = await client.callTool({ name: "exec", arguments: { command: "echo hello" } });
    expectAnswer(result as CallToolResult, { stdout: "hello\n" });
  } finally {
    await client.close();
  }
}

/** Returns all that the page's commands printed. */
export const follow = (page: string, setting: Setting): Promise<string> => new Reader(setting).follow(blocksIn(page));
