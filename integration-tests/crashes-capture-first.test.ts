import { testCrashes } from "./crashes.ts";

await testCrashes({ capture_first: true });
