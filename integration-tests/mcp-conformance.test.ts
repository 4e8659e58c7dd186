// The official conformance suite's scenarios that apply to a server with only tools.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { run, useStack } from "./harness/index.ts";

const stack = await useStack({ plain: true, config: { local: { first_call: false } } });
const suite = join(import.meta.dirname, "node_modules/.bin/conformance");

// By revision and scenario: the checks that need the suite's own tools, or prompts or resources.
const scenarios = {
  "2025-06-18": { "server-initialize": [], ping: [], "tools-list": [] },
  "2025-11-25": {
    "server-initialize": [],
    ping: [],
    "tools-list": [],
    "dns-rebinding-protection": [],
  },
  "2026-07-28": {
    "tools-list": [],
    "http-header-validation": [],
    "dns-rebinding-protection": [],
    "server-sse-multiple-streams": [],
    "server-stateless": [
      "sep-2575-server-rejects-undeclared-capability",
      "sep-2575-missing-capability-http-400",
      "sep-2575-http-server-no-independent-requests-on-stream",
      "sep-2575-server-no-log-without-loglevel",
    ],
    caching: [
      "sep-2549-prompts-list-caching-hints",
      "sep-2549-resources-list-caching-hints",
      "sep-2549-resources-templates-list-caching-hints",
    ],
  },
};

for (const [revision, ofRevision] of Object.entries(scenarios)) {
  for (const [scenario, inapplicable] of Object.entries(ofRevision)) {
    test(`${revision}: ${scenario}`, async (context) => {
      const folder = join(stack.folder, `${revision}-${scenario}`);
      const { stdout } = await run(suite, [
        ...["server", "--url", `${stack.about.gatewayUrl}/mcp`, "--output-dir", folder],
        ...["--scenario", scenario, "--spec-version", revision],
      ]);
      const [results] = readdirSync(folder);
      const checks = JSON.parse(readFileSync(join(folder, results, "checks.json"), "utf8"));
      const idsOf = (status) => checks.filter((each) => each.status === status).map(({ id }) => id);

      assert.deepEqual([...idsOf("FAILURE"), ...idsOf("WARNING")], inapplicable, stdout);
      assert.ok(idsOf("SUCCESS").length > 0, stdout);
      context.diagnostic(`${idsOf("SUCCESS").length} checks passed`);
    });
  }
}
