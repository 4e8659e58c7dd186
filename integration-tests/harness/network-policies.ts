// A reading of NetworkPolicy objects. It sends no traffic.

import { BlockList } from "node:net";

import { type Manifest, workloadsIn } from "./manifests.ts";

type Labels = Record<string, string>;

interface Selector {
  matchLabels?: Labels;
  matchExpressions?: { key: string; operator: "In"; values: string[] }[];
}

interface Peer {
  podSelector?: Selector;
  namespaceSelector?: Selector;
  ipBlock?: { cidr: string; except?: string[] };
}

interface Rule {
  from?: Peer[];
  to?: Peer[];
  ports?: { port: string | number }[];
}

type Policy = Manifest<{
  podSelector: Selector;
  policyTypes?: string[];
  ingress?: Rule[];
  egress?: Rule[];
}>;

interface Port {
  name?: string;
  containerPort: number;
}

/** A pod, or with an address, a host outside the cluster. */
interface Host {
  name: string;
  namespace?: string;
  labels?: Labels;
  address?: string;
  ports?: Port[];
}

const https = [{ containerPort: 443 }];
const others: Host[] = [
  {
    name: "database",
    namespace: "tollbox",
    labels: { "cnpg.io/cluster": "database" },
    ports: [
      { containerPort: 5432 },
      { containerPort: 8000 },
      { name: "metrics", containerPort: 9187 },
    ],
  },
  { name: "operator", namespace: "cnpg-system" },
  { name: "prometheus", namespace: "monitoring" },
  { name: "client", namespace: "clients" },
  { name: "stranger", namespace: "default", labels: { "app.kubernetes.io/component": "gateway" } },
  { name: "internet", address: "203.0.113.1", ports: https },
  { name: "private", address: "10.1.2.3", ports: https },
];

function selects(
  { matchLabels = {}, matchExpressions = [] }: Selector,
  labels: Labels = {},
): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels[key] === value) &&
    matchExpressions.every(({ key, values }) => values.includes(labels[key] ?? ""))
  );
}

function within(range: string, address: string): boolean {
  const [first = "", bits] = range.split("/");
  const list = new BlockList();
  list.addSubnet(first, Number(bits));
  return list.check(address);
}

function matches(peer: Peer, policy: Policy, { address, namespace = "", labels }: Host): boolean {
  const { ipBlock, namespaceSelector, podSelector = {} } = peer;
  if (ipBlock && address) {
    return (
      within(ipBlock.cidr, address) && !ipBlock.except?.some((range) => within(range, address))
    );
  }
  if (ipBlock || address) return false;
  const ofNamespace = {
    "kubernetes.io/metadata.name": namespace,
    "tollbox-client": String(namespace === "clients"),
  };
  const there = namespaceSelector
    ? selects(namespaceSelector, ofNamespace)
    : namespace === policy.metadata.namespace;
  return there && selects(podSelector, labels);
}

function lets(
  policies: Policy[],
  way: "Ingress" | "Egress",
  pod: Host,
  other: Host,
  port: Port,
): boolean {
  const binding = policies.filter(({ metadata, spec }) => {
    const ways = spec.policyTypes ?? ["Ingress", spec.egress && "Egress"];
    return (
      metadata.namespace === pod.namespace &&
      selects(spec.podSelector, pod.labels) &&
      ways.includes(way)
    );
  });
  const allows = (policy: Policy) =>
    policy.spec[way === "Ingress" ? "ingress" : "egress"]?.some(
      ({ from, to, ports }) =>
        ((from ?? to)?.some((peer) => matches(peer, policy, other)) ?? true) &&
        (ports?.some((each) => each.port === port.name || each.port === port.containerPort) ??
          true),
    );
  return binding.length === 0 || binding.some(allows);
}

/** Each is "from > to:port", with one of our pods at either end. */
export function allowedConnections(manifests: Manifest[]): string[] {
  const policies = manifests.filter(({ kind }) => kind === "NetworkPolicy") as Policy[];
  const services = workloadsIn(manifests).map(({ metadata, spec: { template } }) => ({
    ...metadata,
    labels: template.metadata.labels,
    ports: template.spec.containers[0].ports,
  }));
  const hosts: Host[] = [...services, ...others];
  const ours = (host: Host) => host.namespace?.startsWith("tollbox");
  return hosts.flatMap((from) =>
    hosts
      .filter((to) => to !== from && (ours(from) || ours(to)))
      .flatMap((to) =>
        (to.ports ?? [])
          .filter(
            (port) =>
              lets(policies, "Egress", from, to, port) && lets(policies, "Ingress", to, from, port),
          )
          .map((port) => `${from.name} > ${to.name}:${port.containerPort}`),
      ),
  );
}
