// The official middleware before an empty handler.

import type { AddressInfo } from "node:net";

import { HTTPFacilitatorClient } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware, x402ResourceServer } from "@x402/express";
import express from "express";

const { FACILITATOR_URL: url, PAY_TO: payTo } = process.env;
// Given no URL, the client would call a public facilitator.
if (!url || !payTo) throw new Error("Set FACILITATOR_URL and PAY_TO.");

const network = "eip155:84532";
const resources = new x402ResourceServer(new HTTPFacilitatorClient({ url })).register(network, new ExactEvmScheme());
const accepts = { scheme: "exact", price: "$0.01", network, payTo, maxTimeoutSeconds: 300 } as const;

const app = express().disable("etag").disable("x-powered-by");
app.use(paymentMiddleware({ "POST /exec/tool": { accepts } }, resources));
app.post("/exec/tool", (_, response) => void response.json({}));

const server = app.listen(0, "127.0.0.1", () => console.log((server.address() as AddressInfo).port));
