// E2B's SDKs under gVisor, which has its own terminals, signals and file events.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./e2b.test.ts");
