import type { MetaMaskSmartAccount, SmartAccountsEnvironment } from "@metamask/smart-accounts-kit";
import {
  type Address,
  createTestClient,
  encodeFunctionData,
  erc20Abi,
  type Hex,
  http,
  parseEther,
  publicActions,
  walletActions,
} from "viem";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { baseSepolia } from "viem/chains";

import { retrying } from "./http.ts";
import type { Stack as WholeStack } from "./stack.ts";
import { stranger } from "./wallet.ts";
import { cent } from "./x402.ts";

// Or the kit would report its use to its makers.
process.env.DO_NOT_TRACK = "1";
const kit = await import("@metamask/smart-accounts-kit");
const { encodeDelegations } = await import("@metamask/smart-accounts-kit/utils");
const { DelegationManager } = await import("@metamask/smart-accounts-kit/contracts");

/** A cluster will do too. */
type Stack = Pick<WholeStack, "about" | "chain" | "http">;
type Delegation = ReturnType<typeof kit.createDelegation>;
type Choices = Partial<Parameters<typeof kit.createDelegation>[0]>;

const now = () => Math.floor(Date.now() / 1000);

function clientOf(stack: Stack) {
  const transport = http(stack.about.rpcUrl);
  return createTestClient({ mode: "anvil", chain: baseSepolia, transport, pollingInterval: 20 })
    .extend(publicActions)
    .extend(walletActions);
}

/** Moves the chain's clock on, for good. Signed payments look expired afterwards. */
export async function passTime(stack: Stack, seconds: number): Promise<void> {
  await clientOf(stack).increaseTime({ seconds });
  await clientOf(stack).mine({ blocks: 1 });
}

/** A MetaMask smart account with a new owner, made and driven by MetaMask's own kit. */
export class SmartAccount {
  readonly address: Address;
  readonly #stack: Stack;
  readonly #account: MetaMaskSmartAccount;

  private constructor(stack: Stack, account: MetaMaskSmartAccount) {
    this.address = account.address;
    this.#stack = stack;
    this.#account = account;
  }

  static async deploy(stack: Stack, cents: number): Promise<SmartAccount> {
    const owner = privateKeyToAccount(generatePrivateKey());
    const { delegation } = stack.about as unknown as { delegation: SmartAccountsEnvironment };
    const account = await kit.toMetaMaskSmartAccount({
      client: clientOf(stack) as never,
      environment: delegation,
      implementation: kit.Implementation.Hybrid,
      signer: { account: owner },
      deployParams: [owner.address, [], [], []],
      deploySalt: "0x",
    });
    const wallet = new SmartAccount(stack, account);
    const { factory, factoryData } = await account.getFactoryArgs();
    await wallet.#send(owner.address, factory, factoryData);
    await stack.chain.mint(account.address, BigInt(cents) * cent);
    return wallet;
  }

  /** Signs a daily limit for the stack's gas key. */
  async delegate(cents: number, choices: Choices = {}): Promise<Delegation> {
    const delegation = kit.createDelegation({
      environment: this.#account.environment,
      from: this.address,
      to: this.#stack.about.gasAddress,
      scope: {
        type: "erc20PeriodTransfer",
        tokenAddress: this.#stack.about.usdc,
        periodAmount: BigInt(cents) * cent,
        periodDuration: 86_400,
        startDate: now() - 60,
      },
      ...choices,
    });
    return { ...delegation, signature: await this.#account.signDelegation({ delegation }) };
  }

  /** The body for POST /allowances, with this account's proof. */
  async application(delegation: Delegation, changes: object = {}): Promise<object> {
    const { json } = await retrying(() => this.#stack.http.get("/allowances"));
    const proof = json.proof as Parameters<MetaMaskSmartAccount["signTypedData"]>[0];
    const permissionContext = encodeDelegations([delegation]);
    const message = { ...proof.message, permissionContext, expires: now() + 300, ...changes };
    const signature = await this.#account.signTypedData({ ...proof, message });
    const { delegator } = delegation;
    return { permissionContext, delegator, proof: { expires: message.expires, signature } };
  }

  /** Fails unless whoever holds the gas key could now send a cent of the delegation to that address. */
  async tryRedeeming(delegation: Delegation, to: Address, blockOverrides: { time?: bigint } = {}): Promise<void> {
    const callData = encodeFunctionData({ abi: erc20Abi, functionName: "transfer", args: [to, cent] });
    const data = DelegationManager.encode.redeemDelegations({
      delegations: [[delegation]],
      modes: [kit.ExecutionMode.SingleDefault],
      executions: [[kit.createExecution({ target: this.#stack.about.usdc, callData })]],
    });
    const [account, manager] = [this.#stack.about.gasAddress, this.#account.environment.DelegationManager];
    await clientOf(this.#stack).call({ account, to: manager, data, blockOverrides });
  }

  signMessage({ message }: { message: string }): Promise<Hex> {
    return this.#account.signMessage({ message });
  }

  revoke(delegation: Delegation): Promise<void> {
    const data = DelegationManager.encode.disableDelegation({ delegation });
    return this.#send(this.address, this.#account.environment.DelegationManager, data);
  }

  /** Gives all that it holds to a stranger. */
  async empty(): Promise<void> {
    await this.transfer(stranger(), await this.#stack.chain.balanceOf(this.address));
  }

  async transfer(to: Address, amount: bigint): Promise<void> {
    const data = encodeFunctionData({ abi: erc20Abi, functionName: "transfer", args: [to, amount] });
    await this.#send(this.address, this.#stack.about.usdc, data);
  }

  /** What it has paid the payee, transfer by transfer. */
  async payments(): Promise<bigint[]> {
    return (await this.#stack.chain.charges(this.address)).map(({ amount }) => amount);
  }

  // anvil sends as any address, which spares the tests a bundler.
  async #send(account: Address, to?: Address, data?: Hex): Promise<void> {
    const client = clientOf(this.#stack);
    await client.setBalance({ address: account, value: parseEther("1") });
    await client.impersonateAccount({ address: account });
    const hash = await client.sendTransaction({ account, to, data });
    const { status } = await client.waitForTransactionReceipt({ hash });
    if (status !== "success") throw new Error(`Transaction ${hash} reverted.`);
  }
}
