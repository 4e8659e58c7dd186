// The one setting that moves sessions to gVisor changes none of their answers.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./sessions.test.ts");
