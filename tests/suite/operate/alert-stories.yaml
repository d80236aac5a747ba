# For each story of alert_stories.rs, every alert that it fires: [the minute until which it is quiet, a minute at which it fires].
# No other alert may fire at any time.
healthy: {}
dry-zone:
  SpotlevelScoreFalling: [40, 47]
  SpotlevelScoreLow: [45, 52]
# The outage begins at minute 31, and the runbook promises the alert within about 15 minutes.
dry-zone-probed:
  SpotlevelZoneShortOfSpot: [40, 46]
  SpotlevelScoreFalling: [40, 47]
  SpotlevelScoreLow: [45, 52]
one-of-two-pods:
  SpotlevelReportsProblems: [30, 37]
  SpotlevelProbesStale: [40, 47]
  SpotlevelDaemonGone: [55, 61]
one-of-two-addresses:
  SpotlevelReportsProblems: [30, 37]
  SpotlevelProbesStale: [40, 47]
  SpotlevelDaemonGone: [55, 61]
skewed:
  SpotlevelZoneSkewed: [58, 63]
  # Minute 30 falls between two of the provisioner's attempts.
  SpotlevelZoneShortOfSpot: [5, 30]
  SpotlevelScoreLow: [13, 17]
  SpotlevelNodesAtRisk: [8, 12]
  SpotlevelPodsStuck: [18, 22]
launches-denied:
  SpotlevelLaunchesFailing: [18, 22]
  SpotlevelPodsStuck: [13, 17]
  SpotlevelReportsProblems: [28, 33]
probes-run-on:
  SpotlevelProbesNotEnding: [9, 13]
  SpotlevelWorkStopped: [9, 15]
  SpotlevelProbeBudgetSpent: [5, 24]
paused:
  SpotlevelLeftPaused: [235, 243]
bad-files:
  SpotlevelConfigRejected: [9, 12]
  SpotlevelPoolUnusable: [18, 22]
blocked-drain:
  SpotlevelDrainStuck: [65, 73]
not-ready:
  SpotlevelRemovalsHalted: [8, 12]
no-lease:
  SpotlevelNoLeader: [8, 12]
unused-launches:
  SpotlevelLaunchesUnused: [3, 10]
# The watch fails for three minutes from minute 5, and for twenty from minute 10.
steering-stale:
  SpotlevelNotSteering: [18, 22]
  SpotlevelWorkStopped: [18, 22]
# Claims are created at minutes 5, 6 and 18.
steering-bypassed:
  SpotlevelNotSteering: [26, 30]
