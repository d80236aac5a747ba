# Prometheus alert rules. Each expression keeps `cluster` and `job` but drops the replica's labels,
# so that an alert carries on when the leader changes.
groups:
  - name: spotlevel
    rules:
      - alert: SpotlevelZoneSkewed
        # A gap of one node is as level as a small group gets, and weighted mode is uneven on purpose.
        expr: |
          max by (cluster, job, group, arch) (spotlevel_zone_skew_ratio) > 0.25
          and
          round(
            max by (cluster, job, group, arch) (spotlevel_zone_skew_ratio)
            * sum by (cluster, job, group, arch) (spotlevel_zone_vcpus)
          ) > max by (cluster, job, group, arch) (spotlevel_largest_node_vcpus)
          unless on (cluster, job) spotlevel_balance_mode{mode="weighted"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.arch }} nodes of group {{ $labels.group }} have a skew of {{ $value | printf \"%.2f\" }}."
          runbook_url: docs/runbook.md#spotlevelzoneskewed

      - alert: SpotlevelZoneShortOfSpot
        # One burst of failures lapses after 300 seconds. The window bridges a change of leader.
        expr: max by (cluster, job, zone, arch) (max_over_time(spotlevel_zone_short_seconds[2m])) > 300
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.zone }} has been short of {{ $labels.arch }} Spot capacity for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#spotlevelzoneshortofspot

      - alert: SpotlevelScoreLow
        expr: max by (cluster, job, zone, arch, profile) (spotlevel_placement_score) <= 3
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "AWS scores {{ $labels.profile }} in {{ $labels.zone }} at {{ $value }} out of 10."
          runbook_url: docs/runbook.md#spotlevelscorelow

      - alert: SpotlevelScoreFalling
        expr: |
          max by (cluster, job, zone, arch, profile) (quantile_over_time(0.5, spotlevel_placement_score[2h]))
          - max by (cluster, job, zone, arch, profile) (spotlevel_placement_score) >= 3
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "The score of {{ $labels.profile }} in {{ $labels.zone }} is {{ $value }} points below its usual level."
          runbook_url: docs/runbook.md#spotlevelscorefalling

      - alert: SpotlevelNodesAtRisk
        # Longer than a Spot warning, so that the reclaimed nodes alone do not fire it.
        expr: max by (cluster, job, zone, instance_type, evidence) (spotlevel_at_risk_nodes) > 0
        for: 5m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} {{ $labels.instance_type }} Spot nodes in {{ $labels.zone }} may soon be reclaimed. Evidence: {{ $labels.evidence }}."
          runbook_url: docs/runbook.md#spotlevelnodesatrisk

      - alert: SpotlevelPodsStuck
        # Pods that are left to another provisioner are not spotlevel's to serve.
        expr: |
          max by (cluster, job, reason) (
            spotlevel_pending_pod_longest_wait_seconds{reason!~"out-of-scope|karpenter"}
          ) > 600
          unless on (cluster, job) spotlevel_info{mode="dry-run"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Pods have waited {{ $value | humanizeDuration }} for a node: {{ $labels.reason }}."
          runbook_url: docs/runbook.md#spotlevelpodsstuck

      - alert: SpotlevelLaunchesFailing
        # A lack of capacity is normal for Spot, and has its own alert.
        # increase() misses the failure that creates a series, so a new series counts in full.
        expr: |
          sum by (cluster, job, reason) (
            (spotlevel_launch_failures_total{reason!="capacity"} unless last_over_time(spotlevel_launch_failures_total[1h] offset 15m))
            or increase(spotlevel_launch_failures_total{reason!="capacity"}[15m])
          ) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Launches keep failing: {{ $labels.reason }}."
          runbook_url: docs/runbook.md#spotlevellaunchesfailing

      - alert: SpotlevelProbesStale
        # The second half covers a daemon that has never had a score.
        expr: |
          count by (cluster, job, region, cluster_name) (
            spotlevel_info and on (cluster, job, instance) (
              spotlevel_probe_last_success_age_seconds{probe="score"} > 1800
              or (
                spotlevel_aws_errors_total{operation="placement_scores"} > 0
                unless on (cluster, job, instance) spotlevel_probe_last_success_age_seconds{probe="score"}
              )
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "AWS is giving no placement scores for {{ $labels.region }}."
          runbook_url: docs/runbook.md#spotlevelprobesstale

      - alert: SpotlevelProbeBudgetSpent
        expr: max by (cluster, job) (spotlevel_probe_budget_exhausted) == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: Today's budget for probes is spent.
          runbook_url: docs/runbook.md#spotlevelprobebudgetspent

      - alert: SpotlevelProbesNotEnding
        expr: max by (cluster, job) (spotlevel_probes_overdue) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Probe instances are past their deadline, and are still billed.
          runbook_url: docs/runbook.md#spotlevelprobesnotending

      - alert: SpotlevelNoLeader
        expr: max by (cluster, job) (spotlevel_leader) == 0 or absent(spotlevel_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of spotlevel is leading.
          runbook_url: docs/runbook.md#spotlevelnoleader

      - alert: SpotlevelDaemonGone
        # One among several: an address that is still scraped in vain, or a region and cluster that nobody serves now.
        # Replicas that run and have no leader are left to SpotlevelNoLeader.
        expr: |
          group by (cluster, job, instance, region, cluster_name) (
            max_over_time(spotlevel_info[1d]) and on (cluster, job, instance) up == 0
          )
          or on (cluster, job, region, cluster_name) (
            group by (cluster, job, region, cluster_name) (max_over_time(spotlevel_info{region!=""}[1d]))
            unless group by (cluster, job, region, cluster_name) (spotlevel_info)
            unless on (cluster, job) max by (cluster, job) (spotlevel_leader) == 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A daemon that watched {{ $labels.region }} no longer answers."
          runbook_url: docs/runbook.md#spotleveldaemongone

      - alert: SpotlevelLeftPaused
        # The window bridges a change of leader, which would otherwise start the four hours again.
        expr: max by (cluster, job, scope) (max_over_time(spotlevel_paused[5m])) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "spotlevel has been paused ({{ $labels.scope }}) for over four hours."
          runbook_url: docs/runbook.md#spotlevelleftpaused

      - alert: SpotlevelConfigRejected
        expr: max by (cluster, job) (spotlevel_config_rejected) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: spotlevel refused a changed config, and would not start with it.
          runbook_url: docs/runbook.md#spotlevelconfigrejected

      - alert: SpotlevelPoolUnusable
        expr: max by (cluster, job, pool, state) (spotlevel_pool_state{state=~"unlaunchable|backing-off|missing"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} is {{ $labels.state }}."
          runbook_url: docs/runbook.md#spotlevelpoolunusable

      - alert: SpotlevelNotSteering
        # A claim or two may slip past while a replica restarts.
        expr: |
          max by (cluster, job) (spotlevel_steer_active) == 0
          or
          sum by (cluster, job) (increase(spotlevel_steer_missed_claims_total[1h])) > 2.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Karpenter's new nodes are not being steered, so the zones may drift apart.
          runbook_url: docs/runbook.md#spotlevelnotsteering

      - alert: SpotlevelDrainStuck
        expr: max by (cluster, job) (spotlevel_drain_longest_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A node has been draining for {{ $value | humanizeDuration }}."
          runbook_url: docs/runbook.md#spotleveldrainstuck

      - alert: SpotlevelRemovalsHalted
        expr: max by (cluster, job) (spotlevel_removals_halted) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: So many nodes are NotReady that spotlevel removes none.
          runbook_url: docs/runbook.md#spotlevelremovalshalted

      - alert: SpotlevelWorkStopped
        expr: max by (cluster, job, kind) (spotlevel_problems_by_kind{kind=~"start-up|watch|wrong-cluster|instance-listing|intents|node-patch|termination|leftover-probes"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A problem of the kind {{ $labels.kind }} keeps spotlevel from launching or ending instances."
          runbook_url: docs/runbook.md#spotlevelworkstopped

      - alert: SpotlevelLaunchesUnused
        expr: max by (cluster, job) (spotlevel_problems_by_kind{kind="unused-launches"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Nodes were launched for pods that still do not run, so further launches for them are held back.
          runbook_url: docs/runbook.md#spotlevellaunchesunused

      - alert: SpotlevelReportsProblems
        expr: max by (cluster, job, kind) (spotlevel_problems_by_kind) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "spotlevel reports a problem of the kind {{ $labels.kind }}; `spotlevel status` gives its fix."
          runbook_url: docs/runbook.md#spotlevelreportsproblems
