// The terminal and the copies work in the same way under gVisor.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./session-command.test.ts");
