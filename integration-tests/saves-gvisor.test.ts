// Saves under gVisor, where the files are only in the sandbox's own kernel.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./saves.test.ts");
