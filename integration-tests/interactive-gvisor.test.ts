// Terminals, the interpreter and ports under gVisor, which has its own of each.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./interactive.test.ts");
