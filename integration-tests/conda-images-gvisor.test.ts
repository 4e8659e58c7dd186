// The dev and data images, and an operator's list, under gVisor.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./conda-images.test.ts");
