import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

// Run from the top of the checkout, as `npm run lint` does.
export default defineConfig(
  js.configs.recommended,
  ts.configs.recommended,
  {
    files: ["integration-tests/harness/**/*.ts", "integration-tests/vm/*.ts", "local/chain/*.ts", "bench/**/*.ts"],
    ignores: ["**/*.vm.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
  // The runner awaits its tests.
  {
    files: ["bench/**/*.test.ts"],
    rules: {
      "@typescript-eslint/no-floating-promises": [
        "error",
        { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: "test" }] },
      ],
    },
  },
  // The pages' scripts. tsc checks their names against the browser's.
  { files: ["gateway/web/**/*.js", "monitoring/graphs/*.js"], rules: { "no-undef": "off" } },
);
