import { type Finished, run } from "./programs.ts";

export interface GrpcReply extends Finished {
  /** "OK", or the status's name as grpcurl prints it, such as "Unauthenticated". */
  code: string;
  json: Record<string, unknown>;
}

const camelCase = (name: string) => name.replace(/_(.)/g, (_, next: string) => next.toUpperCase());

/** Calls a method, such as "package.Service/Method", whose types grpcurl finds by reflection. */
export async function grpcurl(
  address: string,
  method: string,
  request: object,
  metadata: Record<string, string> = {},
): Promise<GrpcReply> {
  const headers = Object.entries(metadata).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  const flags = ["-plaintext", "-emit-defaults", ...headers, "-d", "@"];
  const finished = await run("grpcurl", [...flags, address, method], undefined, JSON.stringify(request));
  if (finished.exitCode === 0) {
    // Of a stream's messages, the last.
    const last = finished.stdout.split(/^(?={)/m).at(-1) ?? "";
    return { ...finished, code: "OK", json: JSON.parse(last) as GrpcReply["json"] };
  }
  return { ...finished, code: /Code: (\w+)/.exec(finished.stderr)?.[1] ?? "", json: {} };
}

/** Runs a job by the gRPC door. `json` is laid out as the REST reply is. */
export async function runJobByGrpc(
  address: string,
  operation: string,
  args: object,
  metadata: Record<string, string> = {},
): Promise<GrpcReply> {
  const request = { operation, argumentsJson: JSON.stringify(args) };
  const method = "tollbox.gateway.v1.GatewayService/RunJob";
  const reply = await grpcurl(address, method, request, metadata);
  const fields = Object.entries(reply.json).map(([key, value]) => [camelCase(key), value] as const);
  const { resultJson, ...envelope } = Object.fromEntries(fields);
  // grpcurl prints it even where there is none.
  if (envelope.sessionToken === "") delete envelope.sessionToken;
  const result = typeof resultJson === "string" ? (JSON.parse(resultJson) as object) : {};
  return { ...reply, json: { ...result, ...envelope } };
}
