// OCI images under gVisor.

process.env.TOLLBOX_TEST_LAUNCHER = "gvisor";
await import("./oci-images.test.ts");
