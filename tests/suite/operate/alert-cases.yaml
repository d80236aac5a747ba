# For `promtool test rules`: each alert's labels, words and edges, on made-up series. alert_stories.rs uses real ones.
rule_files: [../../../dashboards/alerts.yaml]
tests:
  - name: lasting skew fires, but not a small skew, a gap of one node or weighted mode
    interval: 1m
    input_series:
      - {series: 'spotlevel_zone_skew_ratio{job="skewed",group="default",arch="arm64"}', values: 0.8x70}
      - {series: 'spotlevel_zone_vcpus{job="skewed",group="default",arch="arm64"}', values: 100x70}
      - {series: 'spotlevel_largest_node_vcpus{job="skewed",group="default",arch="arm64"}', values: 8x70}
      - {series: 'spotlevel_zone_skew_ratio{job="slight",group="default",arch="arm64"}', values: 0.1x70}
      - {series: 'spotlevel_zone_vcpus{job="slight",group="default",arch="arm64"}', values: 1000x70}
      - {series: 'spotlevel_largest_node_vcpus{job="slight",group="default",arch="arm64"}', values: 8x70}
      - {series: 'spotlevel_zone_skew_ratio{job="one-node",group="default",arch="arm64"}', values: 1x70}
      - {series: 'spotlevel_zone_vcpus{job="one-node",group="default",arch="arm64"}', values: 8x70}
      - {series: 'spotlevel_largest_node_vcpus{job="one-node",group="default",arch="arm64"}', values: 8x70}
      - {series: 'spotlevel_zone_skew_ratio{job="weighted",group="default",arch="arm64"}', values: 0.5x70}
      - {series: 'spotlevel_zone_vcpus{job="weighted",group="default",arch="arm64"}', values: 100x70}
      - {series: 'spotlevel_largest_node_vcpus{job="weighted",group="default",arch="arm64"}', values: 8x70}
      - {series: 'spotlevel_balance_mode{job="weighted",mode="weighted"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 50m, alertname: SpotlevelZoneSkewed, exp_alerts: []}
      - eval_time: 65m
        alertname: SpotlevelZoneSkewed
        exp_alerts:
          - exp_labels: {severity: warning, job: skewed, group: default, arch: arm64}
            exp_annotations:
              summary: "The arm64 nodes of group default have a skew of 0.80."
              runbook_url: docs/runbook.md#spotlevelzoneskewed

  - name: a shortage that goes on fires through a missed scrape, and one burst of failures does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_zone_short_seconds{zone="a",arch="arm64"}', values: 0x10 60+60x9 660 _ 780+60x5}
      - {series: 'spotlevel_zone_short_seconds{zone="b",arch="arm64"}', values: 0x15 60+60x4 0x10}
    alert_rule_test:
      - {eval_time: 15m, alertname: SpotlevelZoneShortOfSpot, exp_alerts: []}
      - eval_time: 22m
        alertname: SpotlevelZoneShortOfSpot
        exp_alerts:
          - exp_labels: {severity: info, zone: a, arch: arm64}
            exp_annotations:
              summary: "a has been short of arm64 Spot capacity for 11m 0s."
              runbook_url: docs/runbook.md#spotlevelzoneshortofspot

  - name: a score that was always low is not falling, and one that fell need not be low
    interval: 1m
    input_series:
      - {series: 'spotlevel_placement_score{zone="a",profile="general"}', values: 1x80}
      - {series: 'spotlevel_placement_score{zone="b",profile="general"}', values: 9x60 6x20}
      - {series: 'spotlevel_placement_score{zone="c",profile="general"}', values: 9x60 7x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpotlevelScoreLow, exp_alerts: []}
      - {eval_time: 65m, alertname: SpotlevelScoreFalling, exp_alerts: []}
      - eval_time: 80m
        alertname: SpotlevelScoreLow
        exp_alerts:
          - exp_labels: {severity: info, zone: a, profile: general}
            exp_annotations:
              summary: AWS scores general in a at 1 out of 10.
              runbook_url: docs/runbook.md#spotlevelscorelow
      - eval_time: 80m
        alertname: SpotlevelScoreFalling
        exp_alerts:
          - exp_labels: {severity: info, zone: b, profile: general}
            exp_annotations:
              summary: The score of general in b is 3 points below its usual level.
              runbook_url: docs/runbook.md#spotlevelscorefalling

  - name: a cluster whose daemon has gone fires, and one whose pod was replaced does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_info{cluster="a",instance="1",region="eu-south-1"}', values: 1x5 stale}
      - {series: 'spotlevel_info{cluster="b",instance="2",region="eu-south-1"}', values: 1x5 stale}
      - {series: 'spotlevel_info{cluster="b",instance="3",region="eu-south-1"}', values: _x8 1x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpotlevelDaemonGone, exp_alerts: []}
      - eval_time: 20m
        alertname: SpotlevelDaemonGone
        exp_alerts:
          - exp_labels: {severity: warning, cluster: a, region: eu-south-1}
            exp_annotations:
              summary: A daemon that watched eu-south-1 no longer answers.
              runbook_url: docs/runbook.md#spotleveldaemongone

  - name: nodes that stay on an offering at risk fire, but not those that leave it or an offering with none
    interval: 1m
    input_series:
      - {series: 'spotlevel_at_risk_nodes{zone="a",instance_type="c7g.large",evidence="depth"}', values: 4x10}
      - {series: 'spotlevel_at_risk_nodes{zone="b",instance_type="c7g.large",evidence="reclaim"}', values: 4x3 0x7}
      - {series: 'spotlevel_at_risk_nodes{zone="c",instance_type="c7g.large",evidence="score"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: SpotlevelNodesAtRisk, exp_alerts: []}
      - eval_time: 6m
        alertname: SpotlevelNodesAtRisk
        exp_alerts:
          - exp_labels: {severity: info, zone: a, instance_type: c7g.large, evidence: depth}
            exp_annotations:
              summary: "4 c7g.large Spot nodes in a may soon be reclaimed. Evidence: depth."
              runbook_url: docs/runbook.md#spotlevelnodesatrisk

  - name: a long wait fires, unless the pod is another provisioner's or the run is dry
    interval: 1m
    input_series:
      - {series: 'spotlevel_pending_pod_longest_wait_seconds{job="live",reason="quota"}', values: 0+60x30}
      - {series: 'spotlevel_pending_pod_longest_wait_seconds{job="live",reason="node-starting"}', values: 50x30}
      - {series: 'spotlevel_pending_pod_longest_wait_seconds{job="live",reason="karpenter"}', values: 0+60x30}
      - {series: 'spotlevel_pending_pod_longest_wait_seconds{job="dry",reason="quota"}', values: 0+60x30}
      - {series: 'spotlevel_info{job="dry",mode="dry-run"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpotlevelPodsStuck, exp_alerts: []}
      - eval_time: 20m
        alertname: SpotlevelPodsStuck
        exp_alerts:
          - exp_labels: {severity: warning, job: live, reason: quota}
            exp_annotations:
              summary: "Pods have waited 20m 0s for a node: quota."
              runbook_url: docs/runbook.md#spotlevelpodsstuck

  - name: repeated failures fire, even if each is the first of its series, but not one burst or a lack of capacity
    interval: 1m
    input_series:
      - {series: 'spotlevel_launch_failures_total{reason="auth",instance_type="a"}', values: 1x40}
      - {series: 'spotlevel_launch_failures_total{reason="auth",instance_type="b"}', values: _x10 1x30}
      - {series: 'spotlevel_launch_failures_total{reason="auth",instance_type="c"}', values: _x20 1x20}
      - {series: 'spotlevel_launch_failures_total{reason="capacity"}', values: 0+5x40}
      - {series: 'spotlevel_launch_failures_total{reason="throttled"}', values: 0x5 9x35}
    alert_rule_test:
      - {eval_time: 15m, alertname: SpotlevelLaunchesFailing, exp_alerts: []}
      - eval_time: 25m
        alertname: SpotlevelLaunchesFailing
        exp_alerts:
          - exp_labels: {severity: warning, reason: auth}
            exp_annotations:
              summary: "Launches keep failing: auth."
              runbook_url: docs/runbook.md#spotlevellaunchesfailing

  - name: old scores fire, and old launch probes do not
    interval: 1m
    input_series:
      - {series: 'spotlevel_info{job="stale",region="eu-south-1"}', values: 1x60}
      - {series: 'spotlevel_info{job="fine",region="eu-south-1"}', values: 1x60}
      - {series: 'spotlevel_probe_last_success_age_seconds{job="stale",probe="score"}', values: 0+60x60}
      - {series: 'spotlevel_probe_last_success_age_seconds{job="fine",probe="score"}', values: 200x60}
      - {series: 'spotlevel_probe_last_success_age_seconds{job="fine",probe="launch"}', values: 0+60x60}
      - {series: 'spotlevel_aws_errors_total{job="fine",operation="placement_scores"}', values: 1x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: SpotlevelProbesStale, exp_alerts: []}
      - eval_time: 50m
        alertname: SpotlevelProbesStale
        exp_alerts:
          - exp_labels: {severity: warning, job: stale, region: eu-south-1}
            exp_annotations:
              summary: AWS is giving no placement scores for eu-south-1.
              runbook_url: docs/runbook.md#spotlevelprobesstale

  - name: scores that have always failed fire
    interval: 1m
    input_series:
      - {series: 'spotlevel_info{region="eu-south-1"}', values: 1x30}
      - {series: 'spotlevel_aws_errors_total{operation="placement_scores"}', values: 1+1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: SpotlevelProbesStale
        exp_alerts:
          - exp_labels: {severity: warning, region: eu-south-1}
            exp_annotations:
              summary: AWS is giving no placement scores for eu-south-1.
              runbook_url: docs/runbook.md#spotlevelprobesstale

  - name: a spent budget fires
    interval: 1m
    input_series:
      - {series: 'spotlevel_probe_budget_exhausted', values: 0x10 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpotlevelProbeBudgetSpent, exp_alerts: []}
      - eval_time: 20m
        alertname: SpotlevelProbeBudgetSpent
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: "Today's budget for probes is spent."
              runbook_url: docs/runbook.md#spotlevelprobebudgetspent

  - name: probes that stay fire, and one that the next sweep ends does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_probes_overdue', values: 0 1x2 0x10 6x20}
    alert_rule_test:
      - {eval_time: 12m, alertname: SpotlevelProbesNotEnding, exp_alerts: []}
      - eval_time: 30m
        alertname: SpotlevelProbesNotEnding
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Probe instances are past their deadline, and are still billed."
              runbook_url: docs/runbook.md#spotlevelprobesnotending

  - name: two followers fire, and a handover does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_leader{job="s",pod="a"}', values: 1x10 0x40}
      - {series: 'spotlevel_leader{job="s",pod="b"}', values: 0x12 1x10 0x30}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpotlevelNoLeader, exp_alerts: []}
      - {eval_time: 20m, alertname: SpotlevelNoLeader, exp_alerts: []}
      - eval_time: 35m
        alertname: SpotlevelNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: s}
            exp_annotations:
              summary: "No replica of spotlevel is leading."
              runbook_url: docs/runbook.md#spotlevelnoleader

  - name: no replica at all fires
    interval: 1m
    input_series:
      - {series: 'spotlevel_leader', values: 1x5}
    alert_rule_test:
      - eval_time: 20m
        alertname: SpotlevelNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica of spotlevel is leading."
              runbook_url: docs/runbook.md#spotlevelnoleader

  - name: a pause fires after four hours, across a change of leader
    interval: 1m
    input_series:
      - {series: 'spotlevel_paused{scope="all",pod="a"}', values: 1x120}
      - {series: 'spotlevel_paused{scope="all",pod="b"}', values: _x120 1x140}
      - {series: 'spotlevel_paused{scope="disruption",pod="b"}', values: 0x260}
    alert_rule_test:
      - {eval_time: 3h, alertname: SpotlevelLeftPaused, exp_alerts: []}
      - eval_time: 250m
        alertname: SpotlevelLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, scope: all}
            exp_annotations:
              summary: "spotlevel has been paused (all) for over four hours."
              runbook_url: docs/runbook.md#spotlevelleftpaused

  - name: a refused config fires until it is mended
    interval: 1m
    input_series:
      - {series: 'spotlevel_config_rejected', values: 1x10 0x10}
    alert_rule_test:
      - eval_time: 8m
        alertname: SpotlevelConfigRejected
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "spotlevel refused a changed config, and would not start with it."
              runbook_url: docs/runbook.md#spotlevelconfigrejected
      - {eval_time: 15m, alertname: SpotlevelConfigRejected, exp_alerts: []}

  - name: a missing pool fires, and a retiring one does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_pool_state{pool="old",state="missing"}', values: 1x20}
      - {series: 'spotlevel_pool_state{pool="new",state="missing"}', values: 0x20}
      - {series: 'spotlevel_pool_state{pool="new",state="retiring"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpotlevelPoolUnusable, exp_alerts: []}
      - eval_time: 20m
        alertname: SpotlevelPoolUnusable
        exp_alerts:
          - exp_labels: {severity: warning, pool: old, state: missing}
            exp_annotations:
              summary: "Pool old is missing."
              runbook_url: docs/runbook.md#spotlevelpoolunusable

  - name: a drain fires after an hour
    interval: 1m
    input_series:
      - {series: 'spotlevel_drain_longest_seconds', values: 0+60x70}
    alert_rule_test:
      - {eval_time: 50m, alertname: SpotlevelDrainStuck, exp_alerts: []}
      - eval_time: 70m
        alertname: SpotlevelDrainStuck
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A node has been draining for 1h 10m 0s."
              runbook_url: docs/runbook.md#spotleveldrainstuck

  - name: halted removals fire
    interval: 1m
    input_series:
      - {series: 'spotlevel_removals_halted', values: 0x10 1x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: SpotlevelRemovalsHalted, exp_alerts: []}
      - eval_time: 20m
        alertname: SpotlevelRemovalsHalted
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "So many nodes are NotReady that spotlevel removes none."
              runbook_url: docs/runbook.md#spotlevelremovalshalted

  - name: only a problem that stops launches or terminations is critical
    interval: 1m
    input_series:
      - {series: 'spotlevel_problems_by_kind{kind="watch"}', values: 1x5 0x4 1x20}
      - {series: 'spotlevel_problems_by_kind{kind="scores"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: SpotlevelWorkStopped, exp_alerts: []}
      - eval_time: 25m
        alertname: SpotlevelWorkStopped
        exp_alerts:
          - exp_labels: {severity: critical, kind: watch}
            exp_annotations:
              summary: "A problem of the kind watch keeps spotlevel from launching or ending instances."
              runbook_url: docs/runbook.md#spotlevelworkstopped

  - name: steering on a stale view, for a moment and then for long
    interval: 1m
    input_series:
      - {series: spotlevel_steer_active, values: 1x5 0x3 1x10 0x20}
    alert_rule_test:
      - {eval_time: 18m, alertname: SpotlevelNotSteering, exp_alerts: []}
      - eval_time: 35m
        alertname: SpotlevelNotSteering
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Karpenter's new nodes are not being steered, so the zones may drift apart."
              runbook_url: docs/runbook.md#spotlevelnotsteering

  - name: one claim slips past the webhook, and later all do
    interval: 1m
    input_series:
      - {series: spotlevel_steer_active, values: 1x130}
      - {series: spotlevel_steer_missed_claims_total, values: 0x60 1x30 2+1x30}
    alert_rule_test:
      - {eval_time: 85m, alertname: SpotlevelNotSteering, exp_alerts: []}
      - eval_time: 110m
        alertname: SpotlevelNotSteering
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Karpenter's new nodes are not being steered, so the zones may drift apart."
              runbook_url: docs/runbook.md#spotlevelnotsteering

  - name: launches that do not help their pods
    interval: 1m
    input_series:
      - {series: 'spotlevel_problems_by_kind{kind="unused-launches"}', values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: SpotlevelLaunchesUnused, exp_alerts: []}
      - eval_time: 9m
        alertname: SpotlevelLaunchesUnused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Nodes were launched for pods that still do not run, so further launches for them are held back."
              runbook_url: docs/runbook.md#spotlevellaunchesunused

  - name: a lasting problem fires, and a passing one does not
    interval: 1m
    input_series:
      - {series: 'spotlevel_problems_by_kind{kind="scores"}', values: 1x10 0x10 2x40}
    alert_rule_test:
      - {eval_time: 35m, alertname: SpotlevelReportsProblems, exp_alerts: []}
      - eval_time: 60m
        alertname: SpotlevelReportsProblems
        exp_alerts:
          - exp_labels: {severity: warning, kind: scores}
            exp_annotations:
              summary: "spotlevel reports a problem of the kind scores; `spotlevel status` gives its fix."
              runbook_url: docs/runbook.md#spotlevelreportsproblems
