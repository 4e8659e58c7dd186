import { setTimeout as sleep } from "node:timers/promises";

import { type Config, readConfig } from "./config.ts";
import { Dispatcher } from "./dispatcher.ts";
import { Escrow } from "./escrow.ts";
import { Gateway } from "./gateway.ts";
import { causeOf, log } from "./log.ts";
import { Marketplace } from "./marketplace.ts";
import { Seller } from "./seller.ts";

function stop(exitCode: number, message: string): never {
  console.error(message);
  process.exit(exitCode);
}

function loadConfig(): Config {
  const [path, ...rest] = process.argv.slice(2);
  if (!path || path.startsWith("-") || rest.length > 0)
    stop(2, "Usage: bridges/acp/run CONFIG.yaml");
  try {
    return readConfig(path);
  } catch (error) {
    stop(78, `${path}: ${causeOf(error)}`);
  }
}

const config = loadConfig();
const escrow = new Escrow(config);
const chainId = await escrow
  .chainId()
  .catch((error: unknown) => stop(1, `rpc_url: ${causeOf(error)}`));
if (chainId !== config.chainId) {
  stop(78, `rpc_url serves chain ${chainId}, but network is chain ${config.chainId}. Change one.`);
}

const marketplace = new Marketplace(config);
const seller = new Seller(config, escrow, marketplace, new Gateway(config));
const dispatcher = new Dispatcher(marketplace, seller);
log("info", "selling", { wallet: config.wallet.address });

// The stream makes it quick. The timer finds what the stream missed, and tries failures again.
for (;;) {
  marketplace.listen(() => void dispatcher.sweep());
  await dispatcher.sweep();
  await sleep(config.pollMs);
}
