# For `promtool test rules`. Each series has a sample a minute: all is well for 20 minutes, when the
# alert must be silent, and then the fault lasts for 20, when it must fire.
rule_files: [rules.yaml]
tests:
  - input_series:
      - {series: 'up{job="tollbox", service="iam", instance="a"}', values: 1x20 0x20}
      - {series: 'up{job="tollbox", service="iam", instance="b"}', values: 0x40}
      - {series: 'up{job="tollbox", service="ledger"}', values: 1x20 stale}
    alert_rule_test:
      - {alertname: TollboxServiceDown, eval_time: 20m}
      - alertname: TollboxServiceDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, service: iam}
            exp_annotations:
              summary: No replica of iam answers.
              runbook: docs/runbook.md#tollboxservicedown
          - exp_labels: {severity: critical, service: ledger}
            exp_annotations:
              summary: No replica of ledger answers.
              runbook: docs/runbook.md#tollboxservicedown

  - input_series:
      - {series: 'process_start_time_seconds{job="tollbox", service="iam"}', values: 1x10 2x9 3+1x20}
    alert_rule_test:
      - {alertname: TollboxRestarting, eval_time: 20m}
      - alertname: TollboxRestarting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, service: iam}
            exp_annotations:
              summary: A replica of iam keeps restarting.
              runbook: docs/runbook.md#tollboxrestarting

  - input_series:
      - {series: 'tollbox_gateway_calls_total', values: 0+100x40}
      - {series: 'tollbox_gateway_faults_total', values: 0+2x20 60+20x20}
    alert_rule_test:
      - {alertname: TollboxCallsFailing, eval_time: 20m}
      - alertname: TollboxCallsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: 20% of calls fail through no fault of the caller.
              runbook: docs/runbook.md#tollboxcallsfailing

  - input_series:
      - {series: 'tollbox_gateway_calls_total{operation="exec", result="paused"}', values: 0+1x40}
      - {series: 'tollbox_gateway_calls_total{operation="http_get", result="ok"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: TollboxPaused, eval_time: 20m}
      - alertname: TollboxPaused
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, operation: exec}
            exp_annotations:
              summary: A pause has turned away calls of exec for half an hour.
              runbook: docs/runbook.md#tollboxpaused

  - input_series:
      - {series: 'tollbox_gateway_step_seconds_bucket{step="append", le="1"}', values: 0+10x20 200x20}
      - {series: 'tollbox_gateway_step_seconds_bucket{step="append", le="5"}', values: 0+10x40}
      - {series: 'tollbox_gateway_step_seconds_bucket{step="append", le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: TollboxStepSlow, eval_time: 20m}
      - alertname: TollboxStepSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, step: append}
            exp_annotations:
              summary: The append step often takes over a second.
              runbook: docs/runbook.md#tollboxstepslow

  - input_series:
      - {series: 'tollbox_gateway_shed_total{reason="calls"}', values: 0x20 60+60x20}
      - {series: 'tollbox_gateway_shed_total{reason="free_requests"}', values: 0+600x40}
    alert_rule_test:
      - {alertname: TollboxShedding, eval_time: 20m}
      - alertname: TollboxShedding
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, reason: calls}
            exp_annotations:
              summary: The gateway is at its limit of calls.
              runbook: docs/runbook.md#tollboxshedding

  - input_series:
      - {series: 'tollbox_tls_certificate_expiry_timestamp_seconds{service="iam", use="mtls"}', values: 606000x40}
    alert_rule_test:
      - {alertname: TollboxCertificateExpiring, eval_time: 20m}
      - alertname: TollboxCertificateExpiring
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, service: iam, use: mtls}
            exp_annotations:
              summary: The mtls certificate of iam ends within a week.
              runbook: docs/runbook.md#tollboxcertificateexpiring

  - input_series:
      - {series: 'tollbox_iam_refused_files', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: TollboxPolicyNotInForce, eval_time: 20m}
      - alertname: TollboxPolicyNotInForce
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An edit to a policy or check file was refused.
              runbook: docs/runbook.md#tollboxpolicynotinforce

  - input_series:
      - {series: 'tollbox_iam_checks_total{result="error"}', values: 0x10 1x9 2+1x20}
    alert_rule_test:
      - {alertname: TollboxChecksFailing, eval_time: 20m}
      - alertname: TollboxChecksFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An outside check gives no answer, so the calls that need it are refused.
              runbook: docs/runbook.md#tollboxchecksfailing

  - input_series:
      - {series: 'tollbox_postgres_up{service="ledger"}', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: TollboxDatabaseDown, eval_time: 20m}
      - alertname: TollboxDatabaseDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, service: ledger}
            exp_annotations:
              summary: ledger cannot reach PostgreSQL.
              runbook: docs/runbook.md#tollboxdatabasedown

  - input_series:
      - {series: 'tollbox_postgres_up', values: 1x40}
      - {series: 'tollbox_postgres_free_connections', values: 50x20 4x20}
    alert_rule_test:
      - {alertname: TollboxDatabaseConnectionsLow, eval_time: 20m}
      - alertname: TollboxDatabaseConnectionsLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: PostgreSQL has room for 4 more connections.
              runbook: docs/runbook.md#tollboxdatabaseconnectionslow

  - input_series:
      - {series: 'tollbox_ledger_rolled_back', values: 0x20 1x20}
    alert_rule_test:
      - {alertname: TollboxLogRolledBack, eval_time: 20m}
      - alertname: TollboxLogRolledBack
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The database lacks log entries that were signed.
              runbook: docs/runbook.md#tollboxlogrolledback

  - input_series:
      - {series: 'tollbox_ledger_disk_bytes{namespace="full"}', values: 1000x60}
      - {series: 'tollbox_ledger_disk_free_bytes{namespace="full"}', values: 900x20 50x40}
      - {series: 'tollbox_ledger_disk_bytes{namespace="falling"}', values: 1000x60}
      - {series: 'tollbox_ledger_disk_free_bytes{namespace="falling"}', values: 420-2x60}
      - {series: 'tollbox_ledger_disk_bytes{namespace="steady"}', values: 1000x60}
      - {series: 'tollbox_ledger_disk_free_bytes{namespace="steady"}', values: 300x60}
      - {series: 'kubelet_volume_stats_capacity_bytes{namespace="tollbox"}', values: 1000x60}
      - {series: 'kubelet_volume_stats_available_bytes{namespace="tollbox"}', values: 900x20 150x40}
    alert_rule_test:
      - {alertname: TollboxDiskFilling, eval_time: 20m}
      - alertname: TollboxDiskFilling
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: full}
            exp_annotations:
              summary: A disk has 5% of its room left.
              runbook: docs/runbook.md#tollboxdiskfilling
          - exp_labels: {severity: warning, namespace: falling}
            exp_annotations:
              summary: A disk has 30% of its room left.
              runbook: docs/runbook.md#tollboxdiskfilling
          - exp_labels: {severity: warning, namespace: tollbox}
            exp_annotations:
              summary: A disk has 15% of its room left.
              runbook: docs/runbook.md#tollboxdiskfilling

  - input_series:
      - {series: 'tollbox_gateway_saves_total{result="failed"}', values: 0x8 1x11 2+1x20}
      - {series: 'tollbox_gateway_saves_total{result="refused"}', values: 0+1x40}
    alert_rule_test:
      - {alertname: TollboxSavesFailing, eval_time: 20m}
      - alertname: TollboxSavesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Sessions' files are not being saved, so a crash would lose work.
              runbook: docs/runbook.md#tollboxsavesfailing

  - input_series:
      - {series: 'tollbox_executor_jobs_total{instance="a", result="fault"}', values: 0x15 1x4 2+1x20}
    alert_rule_test:
      - {alertname: TollboxSandboxesFailing, eval_time: 20m}
      - alertname: TollboxSandboxesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Sandboxes fail on a.
              runbook: docs/runbook.md#tollboxsandboxesfailing

  - input_series:
      - {series: 'tollbox_executor_queue_seconds_bucket{le="5"}', values: 0+10x20 200x20}
      - {series: 'tollbox_executor_queue_seconds_bucket{le="10"}', values: 0+10x40}
      - {series: 'tollbox_executor_queue_seconds_bucket{le="+Inf"}', values: 0+10x40}
    alert_rule_test:
      - {alertname: TollboxSandboxesFull, eval_time: 20m}
      - alertname: TollboxSandboxesFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Jobs often wait over 5 seconds for a sandbox.
              runbook: docs/runbook.md#tollboxsandboxesfull

  - input_series:
      - {series: 'tollbox_executor_sessions{instance="a"}', values: 7x20 8x20}
      - {series: 'tollbox_executor_session_places{instance="a"}', values: 8x40}
    alert_rule_test:
      - {alertname: TollboxSessionsFull, eval_time: 20m}
      - alertname: TollboxSessionsFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has no place for another session.
              runbook: docs/runbook.md#tollboxsessionsfull

  - input_series:
      - {series: 'tollbox_executor_cgroup_version{instance="a"}', values: 2x20 0x20}
    alert_rule_test:
      - {alertname: TollboxNoMemoryCeiling, eval_time: 20m}
      - alertname: TollboxNoMemoryCeiling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a runs without cgroups.
              runbook: docs/runbook.md#tollboxnomemoryceiling

  # The clock starts at zero, so this release is a year old after half an hour.
  - input_series:
      - {series: 'tollbox_executor_gvisor_release_timestamp_seconds{instance="a"}', values: -31534200x40}
      - {series: 'tollbox_executor_gvisor_release_timestamp_seconds{instance="b"}', values: 0x40}
    alert_rule_test:
      - {alertname: TollboxGvisorOld, eval_time: 20m}
      - alertname: TollboxGvisorOld
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a sells with a gVisor that is over a year old.
              runbook: docs/runbook.md#tollboxgvisorold

  - input_series:
      - {series: 'tollbox_payment_chain_up', values: 1x20 0x20}
    alert_rule_test:
      - {alertname: TollboxChainDown, eval_time: 20m}
      - alertname: TollboxChainDown
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No node answers, so paid calls are refused.
              runbook: docs/runbook.md#tollboxchaindown

  - input_series:
      - {series: 'tollbox_payment_gas_balance_ether', values: 1x20 0.005x20}
      - {series: 'tollbox_payment_gas_reserve_ether', values: 0.001x40}
    alert_rule_test:
      - {alertname: TollboxGasLow, eval_time: 20m}
      - alertname: TollboxGasLow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The gas wallet is down to 0.005 ether.
              runbook: docs/runbook.md#tollboxgaslow

  - input_series:
      - {series: 'tollbox_payment_gas_balance_ether', values: 0.005x20 0.0005x20}
      - {series: 'tollbox_payment_gas_reserve_ether', values: 0.001x40}
    alert_rule_test:
      - {alertname: TollboxOutOfGas, eval_time: 20m}
      - alertname: TollboxOutOfGas
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The gas wallet is below its reserve, so paid calls are refused.
              runbook: docs/runbook.md#tollboxoutofgas

  - input_series:
      - {series: 'tollbox_payment_base_fee_gwei', values: 0.0625x40}
      - {series: 'tollbox_payment_data_fee_gwei', values: 0x20 0.4375x20}
      - {series: 'tollbox_payment_max_fee_gwei', values: 0.1x40}
    alert_rule_test:
      - {alertname: TollboxFeesAboveCeiling, eval_time: 20m}
      - alertname: TollboxFeesAboveCeiling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Gas costs 0.5 gwei, so paid calls are refused.
              runbook: docs/runbook.md#tollboxfeesaboveceiling

  - input_series:
      - {series: 'tollbox_payment_rail_suspended{method="eip3009"}', values: 0x20 1x20}
      - {series: 'tollbox_payment_rail_suspended{method="tempo"}', values: 0x40}
    alert_rule_test:
      - {alertname: TollboxRailRefusesUs, eval_time: 20m}
      - alertname: TollboxRailRefusesUs
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, method: eip3009}
            exp_annotations:
              summary: The eip3009 rail refuses us, so its payments are refused.
              runbook: docs/runbook.md#tollboxrailrefusesus

  - input_series:
      - {series: 'tollbox_payment_turned_away_total{cause="gas"}', values: 0x20 1+1x20}
    alert_rule_test:
      - {alertname: TollboxPayersTurnedAway, eval_time: 20m}
      - alertname: TollboxPayersTurnedAway
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, cause: gas}
            exp_annotations:
              summary: The limit on gas is turning payers away.
              runbook: docs/runbook.md#tollboxpayersturnedaway

  - input_series:
      - {series: 'tollbox_payment_oldest_settling_seconds', values: 4x20 60+60x20}
    alert_rule_test:
      - {alertname: TollboxSettlementStuck, eval_time: 20m}
      - alertname: TollboxSettlementStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A captured payment has waited 20m 0s.
              runbook: docs/runbook.md#tollboxsettlementstuck

  - input_series:
      - {series: 'tollbox_payment_settlements_total{result="declined"}', values: 0x10 2x9 4+2x20}
    alert_rule_test:
      - {alertname: TollboxPaymentsDeclined, eval_time: 20m}
      - alertname: TollboxPaymentsDeclined
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Payments that were good when held are declined when captured.
              runbook: docs/runbook.md#tollboxpaymentsdeclined

  - input_series:
      - {series: tollbox_payment_disputes, values: 0x10 1x10}
    alert_rule_test:
      - {alertname: TollboxPaymentDisputed, eval_time: 5m}
      - alertname: TollboxPaymentDisputed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Card payments that are newly disputed, or wait for your answer: 1."
              runbook: docs/runbook.md#tollboxpaymentdisputed

  - input_series:
      - {series: 'tollbox_payment_redemptions_total{result="failed"}', values: 0x10 1x9 2+1x20}
    alert_rule_test:
      - {alertname: TollboxRedemptionsFailing, eval_time: 20m}
      - alertname: TollboxRedemptionsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Transactions that collect allowances' debts pay nothing.
              runbook: docs/runbook.md#tollboxredemptionsfailing

  - input_series:
      - {series: 'tollbox_payment_unlogged_settlements', values: 3x40}
      - {series: 'tollbox_grpc_calls_total{method="/tollbox.ledger.v1.LedgerService/AppendSettlement", code="OK"}', values: 0+10x20 200x20}
    alert_rule_test:
      - {alertname: TollboxSettlementsUnlogged, eval_time: 20m}
      - alertname: TollboxSettlementsUnlogged
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: 3 settlements are paid, and do not reach the log.
              runbook: docs/runbook.md#tollboxsettlementsunlogged
