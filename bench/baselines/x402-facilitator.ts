// The official facilitator behind its three routes.

import type { AddressInfo } from "node:net";

import { x402Facilitator } from "@x402/core/facilitator";
import type { PaymentPayload, PaymentRequirements } from "@x402/core/types";
import { toFacilitatorEvmSigner } from "@x402/evm";
import { ExactEvmScheme } from "@x402/evm/exact/facilitator";
import express from "express";
import { createWalletClient, type Hex, http, nonceManager, publicActions } from "viem";
import { privateKeyToAccount } from "viem/accounts";
import { baseSepolia } from "viem/chains";

// Without a nonce manager, settlements that overlap take the same nonce.
const account = privateKeyToAccount(process.env.GAS_KEY as Hex, { nonceManager });
// The chain mines at once, so viem's usual wait of a second between polls would be all that we timed.
const options = { account, chain: baseSepolia, transport: http(process.env.RPC_URL), pollingInterval: 10 };
const client = { ...createWalletClient(options).extend(publicActions), address: account.address };
const signer = toFacilitatorEvmSigner(client as Parameters<typeof toFacilitatorEvmSigner>[0]);
const facilitator = new x402Facilitator().register("eip155:84532", new ExactEvmScheme(signer));

const app = express().disable("etag").disable("x-powered-by");
app.get("/supported", (_, response) => void response.json(facilitator.getSupported()));
for (const step of ["verify", "settle"] as const) {
  app.post(`/${step}`, express.json(), async (request, response) => {
    const { paymentPayload, paymentRequirements } = request.body as {
      paymentPayload: PaymentPayload;
      paymentRequirements: PaymentRequirements;
    };
    response.json(await facilitator[step](paymentPayload, paymentRequirements));
  });
}

const server = app.listen(0, "127.0.0.1", () => console.log((server.address() as AddressInfo).port));
// It idles between turns, and a socket that it closed just as the client took it would fail a call.
server.keepAliveTimeout = 0;
