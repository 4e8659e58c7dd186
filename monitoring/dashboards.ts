// The dashboards' source. After an edit: monitoring/generate

export interface Panel {
  title: string;
  /** As Grafana names it. */
  unit: string;
  /** PromQL, by legend. */
  queries: Record<string, string>;
  /** One large number, and not a graph. */
  stat?: true;
  /** Series that stayed at zero are left out, since there is one for all that could happen. */
  hideZeros?: true;
}

/** Rows of panels, by their headings. */
export type Rows = Record<string, Panel[]>;

// The namespace tells installations apart. A selector with it also matches where there is none.
const series = (name: string, ...matchers: string[]): string =>
  `${name}{${['job="tollbox"', 'namespace=~"$namespace"', ...matchers].join(", ")}}`;
const of = (name: string, ...matchers: string[]): string => series(`tollbox_${name}`, ...matchers);
const rate = (counter: string, by = ""): string =>
  `sum by (${by}) (rate(${counter}[$__rate_interval]))`;
// increase() extrapolates, so that 82 calls may come out as 67.4. It is used only across a restart.
// A process that began in the period counted from zero, whenever it was first scraped.
function inRange(counter: string): string {
  const over = (reduce: string, of = counter): string => `${reduce}(${of}[$__range])`;
  const started = over("min_over_time", series("process_start_time_seconds"));
  const cases = [
    `${over("increase")} and ${over("resets")} > 0`,
    `${over("max_over_time")} and on (namespace, instance) ${started} > time() - $__range_s`,
    `${over("max_over_time")} - ${over("min_over_time")}`,
  ];
  return `sum(${cases.map((each) => `(${each})`).join(" or ")})`;
}
const mean = (histogram: string, by: string): string =>
  `${rate(of(`${histogram}_sum`), by)} / (${rate(of(`${histogram}_count`), by)} > 0)`;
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
const count = (title: string, counter: string): Panel =>
  stat(title, "short", `round(${inRange(counter)})`);
const rateBy = (title: string, counter: string, ...labels: string[]): Panel => ({
  ...graph(title, "ops", {
    [labels.map((label) => `{{${label}}}`).join(" ")]: rate(counter, labels.join(", ")),
  }),
  hideZeros: true,
});
const quantileBy = (title: string, q: number, histogram: string, label: string): Panel =>
  graph(title, "s", { [`{{${label}}}`]: quantile(q, histogram, label) });

const calls = of("gateway_calls_total");
const faults = of("gateway_faults_total");
const revenue = of("payment_revenue_dollars_total");
const gasSpent = of("payment_gas_spent_dollars_total");

const callRows: Rows = {
  "In this period": [
    count("Calls", calls),
    count("Our faults", faults),
    stat("Share of faults", "percentunit", `${inRange(faults)} / ${inRange(calls)}`),
    // These include requests that failed before they were calls, as when no key can be checked.
    count("HTTP 5xx", of("gateway_http_requests_total", 'status=~"5.."', 'route!="/readyz"')),
    stat("Revenue", "currencyUSD", inRange(revenue)),
    stat("Log entries", "short", shared(of("ledger_tree_size"))),
  ],
  Operations: [
    rateBy("Rate", calls, "operation"),
    rateBy("Our faults", faults, "operation"),
    rateBy("How calls ended", calls, "result"),
  ],
  "Duration of operations": [
    graph("Mean", "s", { "{{operation}}": mean("gateway_call_seconds", "operation") }),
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
    stat("Gas spent", "currencyUSD", inRange(gasSpent)),
    stat("Refunded", "currencyUSD", inRange(of("payment_refunded_dollars_total"))),
    stat(
      "Unsettled now",
      "currencyUSD",
      `sum(${shared(of("payment_unsettled_dollars"), "state")})`,
    ),
    stat("Gas wallet, in ether", "none", shared(of("payment_gas_balance_ether"))),
  ],
  Money: [
    graph("Revenue and gas an hour", "currencyUSD", {
      revenue: `3600 * ${rate(revenue)}`,
      gas: `3600 * ${rate(gasSpent)}`,
    }),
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
    rateBy("Turned away", of("payment_turned_away_total"), "cause"),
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
      "L1 data fee": shared(of("payment_data_fee_gwei")),
      ceiling: shared(of("payment_max_fee_gwei")),
    }),
    graph("Node", "none", {
      answers: shared(of("payment_chain_up")),
      "blocks a second": `max(deriv(${of("payment_chain_height")}[$__rate_interval]))`,
    }),
  ],
};

const sessions = (state: string): string => shared(of("iam_sessions", `state="${state}"`));
const stored = shared(of("iam_store_bytes"), "use");

const sessionRows: Rows = {
  Overview: [
    stat("Active now", "short", sessions("active")),
    stat("Paused now", "short", sessions("paused")),
    count("Started in this period", of("gateway_calls_total", 'operation="sandbox_start"', 'result="ok"')),
    count("Failed saves in this period", of("gateway_saves_total", 'result="failed"')),
  ],
  Sessions: [
    graph("Open", "short", { "{{state}}": shared(of("iam_sessions"), "state") }),
    graph("Places on executors", "short", {
      all: `sum(${of("executor_session_places")})`,
      "in use": `sum(${of("executor_sessions")})`,
    }),
    rateBy("Sandboxes ended", of("executor_sessions_ended_total"), "result"),
  ],
  "Work in sessions": [
    rateBy("Calls", of("gateway_calls_total", 'operation=~"sandbox_.*"'), "operation"),
    rateBy("Requests to ports", of("gateway_port_requests_total"), "result"),
  ],
  "The store": [
    graph("Room taken", "bytes", { "{{use}}": stored }),
    graph("Room left", "bytes", {
      free: `(${shared(of("gateway_store_limit_bytes"))} > 0) - sum(${stored})`,
    }),
    rateBy("Saves", of("gateway_saves_total"), "result"),
    graph("Written", "Bps", { bytes: rate(of("gateway_store_written_bytes_total")) }),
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
    rateBy("gRPC calls", of("grpc_calls_total"), "service", "code"),
    quantileBy("95th percentile", 0.95, "grpc_call_seconds", "service"),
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
  sessions: sessionRows,
  capacity: capacityRows,
};
