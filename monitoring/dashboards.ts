// The dashboards' source. After an edit: monitoring/generate

export interface Panel {
  title: string;
  /** As Grafana names it. */
  unit: string;
  /** PromQL, by legend. */
  queries: Record<string, string>;
  /** One large number, and not a graph. */
  stat?: true;
}

/** Rows of panels, by their headings. */
export type Rows = Record<string, Panel[]>;

// The namespace tells installations apart. A selector with it also matches where there is none.
const series = (name: string, ...matchers: string[]): string =>
  `${name}{${['job="tollbox"', 'namespace=~"$namespace"', ...matchers].join(", ")}}`;
const of = (name: string, ...matchers: string[]): string => series(`tollbox_${name}`, ...matchers);
const rate = (counter: string, by = ""): string =>
  `sum by (${by}) (rate(${counter}[$__rate_interval]))`;
const inRange = (counter: string): string => `sum(increase(${counter}[$__range]))`;
const quantile = (q: number, histogram: string, by = ""): string =>
  `histogram_quantile(${q}, ${rate(of(`${histogram}_bucket`), by ? `${by}, le` : "le")}) >= 0`;
// Each replica reports the same figure from the database or the chain.
const shared = (gauge: string, by = ""): string => `max by (${by}) (${gauge})`;

const graph = (title: string, unit: string, queries: Panel["queries"]): Panel => ({
  title,
  unit,
  queries,
});
const stat = (title: string, unit: string, query: string): Panel => ({
  ...graph(title, unit, { [title]: query }),
  stat: true,
});
const rateBy = (title: string, counter: string, label: string): Panel =>
  graph(title, "ops", { [`{{${label}}}`]: rate(counter, label) });
const quantileBy = (title: string, q: number, histogram: string, label: string): Panel =>
  graph(title, "s", { [`{{${label}}}`]: quantile(q, histogram, label) });

const calls = of("gateway_calls_total");
const faults = of("gateway_faults_total");
const revenue = of("payment_revenue_dollars_total");

const callRows: Rows = {
  "In this period": [
    stat("Calls", "short", inRange(calls)),
    stat("Our faults", "percentunit", `${inRange(faults)} / ${inRange(calls)}`),
    stat("Revenue", "currencyUSD", inRange(revenue)),
    stat("Log entries", "short", shared(of("ledger_tree_size"))),
  ],
  Operations: [
    graph("Rate", "ops", { "{{operation}}": `${rate(calls, "operation")} > 0` }),
    graph("Our faults", "percentunit", {
      "{{operation}}": `${rate(faults, "operation")} / (${rate(calls, "operation")} > 0)`,
    }),
    rateBy("How calls ended", calls, "result"),
  ],
  "Duration of operations": [
    quantileBy("Median", 0.5, "gateway_call_seconds", "operation"),
    quantileBy("99th percentile", 0.99, "gateway_call_seconds", "operation"),
  ],
  "Steps of the pipeline": [
    rateBy("Rate", of("gateway_steps_total"), "step"),
    rateBy("Our faults", of("gateway_steps_total", 'result="failed"'), "step"),
    quantileBy("95th percentile", 0.95, "gateway_step_seconds", "step"),
  ],
  "Limits hit": [
    rateBy("Shed at the gateway", of("gateway_shed_total"), "reason"),
    rateBy("Stopped by policy", of("iam_decisions_total", 'result!="allowed"'), "result"),
    rateBy("Stopped in a sandbox", of("executor_commands_total", 'limit!="none"'), "limit"),
  ],
  Doors: [
    rateBy("HTTP replies", of("gateway_http_requests_total"), "status"),
    rateBy("API keys", of("iam_authentications_total"), "result"),
    rateBy("Outside checks", of("iam_checks_total"), "result"),
  ],
};

const moneyRows: Rows = {
  "In this period": [
    stat("Revenue", "currencyUSD", inRange(revenue)),
    stat("Refunded", "currencyUSD", inRange(of("payment_refunded_dollars_total"))),
    stat(
      "Unsettled now",
      "currencyUSD",
      `sum(${shared(of("payment_unsettled_dollars"), "state")})`,
    ),
    stat("Gas wallet, in ether", "none", shared(of("payment_gas_balance_ether"))),
  ],
  Money: [
    graph("Revenue an hour", "currencyUSD", { revenue: `3600 * ${rate(revenue)}` }),
    graph("Unsettled", "currencyUSD", {
      "{{state}}": shared(of("payment_unsettled_dollars"), "state"),
    }),
    graph("Owed to others", "currencyUSD", {
      "{{kind}}": shared(of("payment_owed_dollars"), "kind"),
    }),
  ],
  Payments: [
    rateBy("Holds", of("payment_holds_total"), "result"),
    rateBy("Settlements", of("payment_settlements_total"), "result"),
    rateBy("Redemptions", of("payment_redemptions_total"), "result"),
  ],
  Backlog: [
    graph("Longest wait for a rail", "s", { wait: shared(of("payment_oldest_settling_seconds")) }),
    graph("Paid, and not yet in the log", "short", {
      settlements: shared(of("payment_unlogged_settlements")),
    }),
  ],
  Chain: [
    graph("Gas wallet, in ether", "none", {
      balance: shared(of("payment_gas_balance_ether")),
      "refused below": shared(of("payment_gas_reserve_ether")),
    }),
    graph("Price of gas, in gwei", "none", {
      "base fee": shared(of("payment_base_fee_gwei")),
      ceiling: shared(of("payment_max_fee_gwei")),
    }),
    graph("Node", "none", {
      answers: shared(of("payment_chain_up")),
      "blocks a second": `max(deriv(${of("payment_chain_height")}[$__rate_interval]))`,
    }),
  ],
};

const capacityRows: Rows = {
  Sandboxes: [
    graph("Slots", "short", {
      all: `sum(${of("executor_slots")})`,
      "in use": `sum(${of("executor_slots_in_use")})`,
      "jobs waiting": `sum(${of("executor_queued_jobs")})`,
      "started ahead": `sum(${of("executor_pooled_sandboxes")})`,
    }),
    rateBy("Takes from the pool", of("executor_pool_takes_total"), "result"),
    rateBy("Jobs", of("executor_jobs_total"), "result"),
    graph("95th percentile", "s", {
      queue: quantile(0.95, "executor_queue_seconds"),
      launch: quantile(0.95, "executor_launch_seconds"),
      run: quantile(0.95, "executor_run_seconds"),
    }),
  ],
  Sessions: [
    graph("Places", "short", {
      all: `sum(${of("executor_session_places")})`,
      "in use": `sum(${of("executor_sessions")})`,
    }),
    rateBy("Saves", of("gateway_saves_total"), "result"),
    graph("Written to the store", "Bps", {
      bytes: rate(of("gateway_store_written_bytes_total")),
    }),
  ],
  Log: [
    graph("Entries", "short", { entries: shared(of("ledger_tree_size")) }),
    rateBy("Appends", of("ledger_appends_total"), "result"),
    graph("Commits", "s", { "95th percentile": quantile(0.95, "ledger_commit_seconds") }),
    graph("Queue", "short", { appends: `sum(${of("ledger_queued_appends")})` }),
  ],
  PostgreSQL: [
    graph("Pools", "short", {
      "{{service}} {{state}}": shared(of("postgres_connections"), "service, state"),
    }),
    graph("Free connections", "short", { free: `min(${of("postgres_free_connections")})` }),
    graph("On disk", "bytes", { "{{service}}": shared(of("postgres_schema_bytes"), "service") }),
  ],
  "Between services": [
    graph("Calls in the gateway", "short", { calls: `sum(${of("gateway_calls_in_flight")})` }),
    graph("gRPC calls", "ops", {
      "{{service}} {{code}}": rate(of("grpc_calls_total"), "service, code"),
    }),
    quantileBy("95th percentile", 0.95, "grpc_call_seconds", "method"),
  ],
  Processes: [
    graph("Replicas up", "short", { "{{service}}": `sum by (service) (${series("up")})` }),
    graph("Cores", "short", {
      "{{service}}": rate(series("process_cpu_seconds_total"), "service"),
    }),
    graph("Memory of the largest replica", "bytes", {
      "{{service}}": `max by (service) (${series("process_resident_memory_bytes")})`,
    }),
    graph("Descriptors in use", "percentunit", {
      "{{service}}": `max by (service) (${series("process_open_fds")} / ${series("process_max_fds")})`,
    }),
  ],
};

export const dashboards: Record<string, Rows> = {
  calls: callRows,
  money: moneyRows,
  capacity: capacityRows,
};
