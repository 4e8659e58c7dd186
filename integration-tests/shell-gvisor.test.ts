// The one setting that moves the shell to gVisor changes none of its answers.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./shell.test.ts");
