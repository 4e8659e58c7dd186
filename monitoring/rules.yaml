# Prometheus rules. Targets need job="tollbox" and a `service` label. Each alert has an entry in
# docs/runbook.md and a test in rules.test.yaml. After an edit: monitoring/generate
groups:
  - name: tollbox.series
    rules:
      - record: tollbox:faults:ratio
        expr: |
          sum by (namespace) (rate(tollbox_gateway_faults_total[5m]))
            / clamp_min(sum by (namespace) (rate(tollbox_gateway_calls_total[5m])), 1e-9)
      - record: tollbox:step_seconds:p95
        expr: |
          histogram_quantile(0.95,
            sum by (namespace, step, le) (rate(tollbox_gateway_step_seconds_bucket[5m]))) >= 0

  - name: tollbox.service
    rules:
      # The second half finds a service whose targets are gone, and not only unreachable.
      - alert: TollboxServiceDown
        expr: |
          sum by (namespace, service) (up{job="tollbox"}) == 0
            or (max by (namespace, service) (max_over_time(up{job="tollbox"}[1d]))
                  unless max by (namespace, service) (up{job="tollbox"}))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} answers."
          runbook: docs/runbook.md#tollboxservicedown
      - alert: TollboxRestarting
        expr: max by (namespace, service) (changes(process_start_time_seconds{job="tollbox"}[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "A replica of {{ $labels.service }} keeps restarting."
          runbook: docs/runbook.md#tollboxrestarting
      - alert: TollboxCallsFailing
        expr: |
          tollbox:faults:ratio > 0.05
            and sum by (namespace) (increase(tollbox_gateway_faults_total[5m])) >= 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail through no fault of the caller."
          runbook: docs/runbook.md#tollboxcallsfailing
      - alert: TollboxPaused
        expr: sum by (namespace, operation) (rate(tollbox_gateway_calls_total{result="paused"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A pause has turned away calls of {{ $labels.operation }} for half an hour."
          runbook: docs/runbook.md#tollboxpaused
      # A run takes as long as the caller's code, and a capture as long as the chain.
      - alert: TollboxStepSlow
        expr: tollbox:step_seconds:p95{step=~"authorize|append"} > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.step }} step often takes over a second."
          runbook: docs/runbook.md#tollboxstepslow
      - alert: TollboxShedding
        expr: |
          sum by (namespace, reason) (
            rate(tollbox_gateway_shed_total{reason=~"calls|memory|connections"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gateway is at its limit of {{ $labels.reason }}."
          runbook: docs/runbook.md#tollboxshedding
      - alert: TollboxCertificateExpiring
        expr: |
          min by (namespace, service, use) (tollbox_tls_certificate_expiry_timestamp_seconds)
            - time() < 7 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.use }} certificate of {{ $labels.service }} ends within a week."
          runbook: docs/runbook.md#tollboxcertificateexpiring
      - alert: TollboxPolicyNotInForce
        expr: max by (namespace) (tollbox_iam_refused_files) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An edit to a policy or check file was refused.
          runbook: docs/runbook.md#tollboxpolicynotinforce
      - alert: TollboxChecksFailing
        expr: sum by (namespace) (rate(tollbox_iam_checks_total{result="error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: An outside check gives no answer, so the calls that need it are refused.
          runbook: docs/runbook.md#tollboxchecksfailing

  - name: tollbox.storage
    rules:
      - alert: TollboxDatabaseDown
        expr: max by (namespace, service) (tollbox_postgres_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} cannot reach PostgreSQL."
          runbook: docs/runbook.md#tollboxdatabasedown
      - alert: TollboxDatabaseConnectionsLow
        expr: min by (namespace) (tollbox_postgres_free_connections and tollbox_postgres_up == 1) < 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "PostgreSQL has room for {{ $value }} more connections."
          runbook: docs/runbook.md#tollboxdatabaseconnectionslow
      - alert: TollboxLogRolledBack
        expr: max by (namespace) (tollbox_ledger_rolled_back) == 1
        labels: {severity: critical}
        annotations:
          summary: The database lacks log entries that were signed.
          runbook: docs/runbook.md#tollboxlogrolledback
      - alert: TollboxDiskFilling
        expr: |
          min by (namespace) (tollbox_ledger_disk_free_bytes / tollbox_ledger_disk_bytes < 0.1
            or tollbox_ledger_disk_free_bytes / tollbox_ledger_disk_bytes < 0.4
              and predict_linear(tollbox_ledger_disk_free_bytes[6h], 86400) < 0
            or kubelet_volume_stats_available_bytes{namespace="tollbox"}
              / kubelet_volume_stats_capacity_bytes < 0.2)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A disk has {{ $value | humanizePercentage }} of its room left."
          runbook: docs/runbook.md#tollboxdiskfilling
      # A save that is refused for the session's own files is no fault of ours.
      - alert: TollboxSavesFailing
        expr: sum by (namespace) (rate(tollbox_gateway_saves_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Sessions' files are not being saved, so a crash would lose work.
          runbook: docs/runbook.md#tollboxsavesfailing

  - name: tollbox.sandboxes
    rules:
      - alert: TollboxSandboxesFailing
        expr: sum by (namespace, instance) (increase(tollbox_executor_jobs_total{result="fault"}[10m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Sandboxes fail on {{ $labels.instance }}."
          runbook: docs/runbook.md#tollboxsandboxesfailing
      - alert: TollboxSandboxesFull
        expr: |
          histogram_quantile(0.9,
            sum by (namespace, le) (rate(tollbox_executor_queue_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs often wait over 5 seconds for a sandbox.
          runbook: docs/runbook.md#tollboxsandboxesfull
      # A start is not sent on to an executor that has room, so one that is full turns callers away.
      - alert: TollboxSessionsFull
        expr: |
          max by (namespace, instance) (tollbox_executor_sessions)
            >= max by (namespace, instance) (tollbox_executor_session_places > 0)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no place for another session."
          runbook: docs/runbook.md#tollboxsessionsfull
      - alert: TollboxNoMemoryCeiling
        expr: max by (namespace, instance) (tollbox_executor_cgroup_version) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs without cgroups."
          runbook: docs/runbook.md#tollboxnomemoryceiling
      - alert: TollboxGvisorOld
        expr: |
          time() - min by (namespace, instance) (tollbox_executor_gvisor_release_timestamp_seconds != 0)
            > 365 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} sells with a gVisor that is over a year old."
          runbook: docs/runbook.md#tollboxgvisorold

  - name: tollbox.money
    rules:
      - alert: TollboxChainDown
        expr: max by (namespace) (tollbox_payment_chain_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No node answers, so paid calls are refused.
          runbook: docs/runbook.md#tollboxchaindown
      - alert: TollboxGasLow
        expr: |
          max by (namespace) (tollbox_payment_gas_balance_ether)
            < 10 * max by (namespace) (tollbox_payment_gas_reserve_ether)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The gas wallet is down to {{ $value }} ether."
          runbook: docs/runbook.md#tollboxgaslow
      - alert: TollboxOutOfGas
        expr: |
          max by (namespace) (tollbox_payment_gas_balance_ether)
            < max by (namespace) (tollbox_payment_gas_reserve_ether)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The gas wallet is below its reserve, so paid calls are refused.
          runbook: docs/runbook.md#tollboxoutofgas
      - alert: TollboxFeesAboveCeiling
        expr: |
          max by (namespace) (
            tollbox_payment_base_fee_gwei + tollbox_payment_data_fee_gwei
              >= tollbox_payment_max_fee_gwei)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Gas costs {{ $value }} gwei, so paid calls are refused."
          runbook: docs/runbook.md#tollboxfeesaboveceiling
      - alert: TollboxRailRefusesUs
        expr: max by (namespace, method) (tollbox_payment_rail_suspended) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.method }} rail refuses us, so its payments are refused."
          runbook: docs/runbook.md#tollboxrailrefusesus
      - alert: TollboxPayersTurnedAway
        expr: sum by (namespace, cause) (rate(tollbox_payment_turned_away_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The limit on {{ $labels.cause }} is turning payers away."
          runbook: docs/runbook.md#tollboxpayersturnedaway
      - alert: TollboxSettlementStuck
        expr: max by (namespace) (tollbox_payment_oldest_settling_seconds) > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A captured payment has waited {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#tollboxsettlementstuck
      - alert: TollboxPaymentsDeclined
        expr: |
          sum by (namespace) (increase(tollbox_payment_settlements_total{result="declined"}[15m])) >= 10
        labels: {severity: warning}
        annotations:
          summary: Payments that were good when held are declined when captured.
          runbook: docs/runbook.md#tollboxpaymentsdeclined
      - alert: TollboxPaymentDisputed
        expr: max by (namespace) (tollbox_payment_disputes) > 0
        labels: {severity: warning}
        annotations:
          summary: "Card payments that are newly disputed, or wait for your answer: {{ $value }}."
          runbook: docs/runbook.md#tollboxpaymentdisputed
      - alert: TollboxRedemptionsFailing
        expr: |
          sum by (namespace) (increase(tollbox_payment_redemptions_total{result="failed"}[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: Transactions that collect allowances' debts pay nothing.
          runbook: docs/runbook.md#tollboxredemptionsfailing
      - alert: TollboxSettlementsUnlogged
        expr: |
          max by (namespace) (tollbox_payment_unlogged_settlements) > 0
            unless sum by (namespace) (
              rate(tollbox_grpc_calls_total{method=~".*/AppendSettlement", code="OK"}[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} settlements are paid, and do not reach the log."
          runbook: docs/runbook.md#tollboxsettlementsunlogged
