import { execFileSync } from "node:child_process";
import { join } from "node:path";

import { output } from "./programs.ts";
import { testTool } from "./test-tool.ts";

export const k8s = join(import.meta.dirname, "../../k8s");

export interface Container {
  name: string;
  command: string[];
  args: string[];
  env?: { name: string; valueFrom: { secretKeyRef: { name: string; key: string } } }[];
  ports: { name: string; containerPort: number }[];
  volumeMounts: { name: string; mountPath: string; readOnly?: boolean }[];
  securityContext: { privileged?: boolean; runAsUser?: number; readOnlyRootFilesystem?: boolean };
  readinessProbe: { grpc: { port: number; service?: string } };
  livenessProbe: Container["readinessProbe"];
  startupProbe: Container["readinessProbe"];
}

export interface Volume {
  name: string;
  configMap?: { name: string };
  secret?: { secretName: string; defaultMode?: number; items?: { key: string }[] };
}

export interface PodSpec {
  initContainers?: Container[];
  containers: [Container];
  volumes: Volume[];
  securityContext?: { runAsUser: number; fsGroup: number };
}

/** A Kubernetes object, with the fields that the harness reads. */
export interface Manifest<Spec = unknown> {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string> };
  data?: Record<string, string>;
  spec: Spec;
}

export type Workload = Manifest<{
  template: { metadata: { labels: Record<string, string> }; spec: PodSpec };
  volumeClaimTemplates?: Manifest[];
}>;

const kubectl = await testTool("kubectl");

export function parseManifests(yaml: string): Manifest[] {
  // A change of nothing, which needs no server, and prints each object as JSON.
  const convert = ["annotate", "--local", "--kubeconfig=/dev/null", "-f-", "-ojson", "unused-"];
  const objects = execFileSync(kubectl, convert, { input: yaml, encoding: "utf8" });
  return JSON.parse(`[${objects.replaceAll("\n}\n{", "},{")}]`) as Manifest[];
}

export function renderOverlay(name: string): Promise<string> {
  return output(kubectl, ["kustomize", join(k8s, "overlays", name)]);
}

export function workloadsIn(manifests: Manifest[]): Workload[] {
  return manifests.filter(
    ({ kind }) => kind === "Deployment" || kind === "StatefulSet",
  ) as Workload[];
}
