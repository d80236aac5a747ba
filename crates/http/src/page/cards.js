// Each part of the page, from /api/v1/status.

const ROWS_SHOWN = 10;
// As in the alert SpotlevelScoreLow.
const LOW_SCORE = 3;
// A node is coming, or the pod is another provisioner's to serve.
const HARMLESS_REASONS = ["node-starting", "scheduler", "out-of-scope", "karpenter"];

function brakeNotice({ kind, scope, zone, pool, until, reason }, status) {
  const pause = {
    all: pool ? "No node is launched or removed" : "Nothing is launched, probed or removed",
    disruption: "Launches and interruptions go on, but no node is removed by choice",
  };
  const [title, effect, flag] = {
    pause: ["Paused", pause[scope], ""],
    "exclude-zone": ["Zone excluded", `${zone} takes no new nodes (operator)`, ` --zone ${zone}`],
    retire: ["Retiring", "spotlevel's nodes are being removed", pool ? "" : " --retirement"],
  }[kind];
  const sentences = [
    `${effect}${until ? ` for another ${timeBetween(status.now, until)}` : ""}.`,
    pool && `This holds only for pool ${pool}.`,
    reason && `The reason given is "${reason}".`,
    `Undo it with: spotlevel resume${status.brakesError ? " --all" : flag}${pool ? ` --pool ${pool}` : ""}`,
  ];
  return notice("warn", title, sentences.filter(Boolean).join(" "));
}

function notices(status) {
  const exclusion = ({ zone, by }) => notice("warn", "Zone excluded", `${zone} takes no new nodes (${words(by)}).`);
  return [
    status.simulated && notice("warn", "SIMULATED", "Nothing here comes from AWS or a real cluster."),
    status.mode === "dry-run" &&
      notice("warn", "Dry run", status.steering ? "No claim is changed." : "spotlevel's nodes and decisions are virtual."),
    status.brakes.map((brake) => brakeNotice(brake, status)),
    status.excludedZones.filter(({ by }) => by !== "operator").map(exclusion),
    status.configError && notice("bad", "Config rejected", `The one before it is still in use.\n${status.configError}`),
    status.provisioner?.removalsHalted && notice("bad", "Removals halted", "Too many nodes are NotReady."),
    distinct([...status.problems, ...status.capacity.problems]).map((text) => notice("bad", "Problem", text)),
  ];
}

// Zones are level when none is further from its share than another by more than the largest node.
function levelness(balance) {
  const loads = Object.values(balance.zones);
  const total = sum(loads, vcpus);
  const surpluses = loads.map((load) => vcpus(load) - load.share * total);
  const gap = Math.round(Math.max(...surpluses) - Math.min(...surpluses));
  const why = `The gap between zones is ${counted(gap, "vCPU")}, and the largest node has ${balance.largestNodeVcpus}.`;
  if (total === 0) return { rank: 3, word: "No nodes", label: "no nodes" };
  if (gap > balance.largestNodeVcpus) return { rank: 0, word: "Skewed", label: "▲ skewed", tone: "bad", why };
  if (loads.filter((load) => vcpus(load) > 0).length === 1)
    return { rank: 1, word: "One zone", label: "▲ all in one zone", tone: "warn", why: "Its loss would take them all." };
  return { rank: 2, word: "Level", label: "✓ level within one node", why };
}

const worstOf = (balances) =>
  [...balances].sort((a, b) => levelness(a).rank - levelness(b).rank || b.skew - a.skew)[0];
const isShort = (row) => row.short || Boolean(row.shortSince);
const isKnown = (row) => row.source !== "unknown";

function tile(title, value, detail, bad) {
  const parts = [element("small", title), element("strong", value), element("small", detail)];
  return element(bad ? "div.tile.bad" : "div.tile", parts);
}

function zonesTile(title, balances) {
  const worst = worstOf(balances);
  if (!worst) return null;
  const { word, tone } = levelness(worst);
  return tile(title, word, `skew ${worst.skew.toFixed(2)}, ${worst.arch}`, tone === "bad");
}

// Only a launch can show a shortage, so scores alone never say "None short".
function capacityTile({ weights, zones }) {
  const title = "Spot capacity";
  const names = (rows) => rows.map((row) => `${row.zone} ${row.arch}`).join(", ");
  const [short, unknown] = [weights.filter(isShort), weights.filter((row) => !isKnown(row))];
  const scores = zones.map((row) => row.score).filter((score) => score !== null);
  if (weights.length === 0) return null;
  if (short.length > 0) return tile(title, `${short.length} short`, names(short), true);
  if (unknown.length === weights.length) return tile(title, "Unknown", "no fresh score or launch");
  if (unknown.length > 0) return tile(title, `${unknown.length} unknown`, names(unknown));
  if (weights.some((row) => row.source === "launches"))
    return tile(title, "None short", `lowest weight ${Math.min(...weights.map((row) => row.weight)).toFixed(2)}`);
  if (scores.length === 0) return tile(title, "Untested", "no launch in the last hour");
  const lowest = Math.min(...scores);
  return tile(title, `Score ${lowest}`, "the lowest; no launch has tested it", lowest <= LOW_SCORE);
}

function provisionerTiles({ provisioner, waitingByReason, dryRun }) {
  const nodes = (wanted) => number(sum(provisioner.nodes.filter(wanted), (count) => count.nodes));
  const pods = (wanted) => sum(waitingByReason.filter(wanted), (group) => group.pods);
  const stuck = pods((group) => !HARMLESS_REASONS.includes(group.reason));
  const onDemand = `${nodes((count) => count.capacityType !== "spot")} on-demand`;
  const starting = `${nodes((count) => count.stage === "starting")} starting`;
  if (dryRun)
    return [
      tile("Virtual nodes", nodes(() => true), `none is launched; ${onDemand}`),
      tile("Pods that would wait", number(pods(() => true)), "under spotlevel, not now", stuck > 0),
    ];
  const verdict = stuck > 0 ? `${number(stuck)} with no node coming` : "none stuck";
  return [
    tile("Nodes", nodes(() => true), `${starting}, ${onDemand}`),
    tile("Waiting pods", number(pods(() => true)), verdict, stuck > 0),
  ];
}

function tiles(status) {
  const { balance, capacity, provisioner, clusterCost, dryRun } = status;
  // Nodes that cost nothing are nodes with no known price.
  const hourly = (cost, balances) =>
    cost === 0 && balances.some((group) => sum(Object.values(group.zones), vcpus) > 0) ? "Unknown" : `${dollars(cost)}/h`;
  const bound = capacity.spendEstimated ? "at most, " : "";
  const budget = capacity.budgetExhausted ? "the budget is spent" : `of ${dollars(capacity.dailyBudget ?? 0)}`;
  const spent = capacity.spentToday === null ? "Unknown" : dollars(capacity.spentToday);
  return element(
    "div.tiles",
    zonesTile(dryRun ? "Zones now" : "Zones", balance),
    capacityTile(capacity),
    clusterCost !== null && tile(dryRun ? "Cost now" : "Cluster cost", hourly(clusterCost, balance), "every priced node"),
    dryRun && [
      zonesTile("Zones under spotlevel", dryRun.balance),
      tile("Virtual cost", hourly(dryRun.clusterCost, dryRun.balance), "only for the pods that it would serve"),
    ],
    provisioner && provisionerTiles(status),
    !dryRun && capacity.dailyBudget !== null && tile("Probes today", spent, bound + budget, capacity.budgetExhausted),
  );
}

function balanceGroup(balance) {
  const loads = Object.values(balance.zones);
  const total = sum(loads, vcpus);
  const scale = 1.08 * Math.max(1, ...loads.map((load) => Math.max(vcpus(load), load.share * total)));
  const extent = (amount) => `${(100 * amount) / scale}%`;
  const bar = ([zone, load]) => [
    element("span", zone),
    element(
      "div.track",
      styled(element("div.own"), { width: extent(load.ownVcpus) }),
      styled(element("div.other"), { width: extent(load.otherVcpus) }),
      load.share * total > 0 && styled(element("div.share"), { left: extent(load.share * total) }),
    ),
    element(
      "span.amount",
      element("strong", number(vcpus(load))),
      element("span.soft", ` · ${percent(vcpus(load) / (total || 1))}`),
      element("small", load.share > 0 ? `share ${percent(load.share)}` : "no share"),
    ),
  ];
  const { label, tone, why } = levelness(balance);
  const detail = `${balance.group} · ${counted(total, "vCPU")} · skew ${balance.skew.toFixed(2)}`;
  return element(
    "div.group",
    element("h3", balance.arch, element("small", detail), tag(label, tone)),
    element("div.bars", Object.entries(balance.zones).map(bar)),
    why && element("small", why),
  );
}

function balanceCard(title, hint, balances) {
  if (balances.length === 0)
    return card(
      title,
      hint,
      element("p.empty", "No nodes in sight. Watching a cluster needs cluster.observe or the provisioner."),
    );
  const entry = (kind, meaning) => element("span", element(`i.${kind}`), meaning);
  const key = element(
    "div.key",
    entry("own", "spotlevel's nodes"),
    entry("other", "other nodes"),
    entry("share", "the zone's share: where its bar ends when the zones are level"),
  );
  return card(title, hint, balances.map(balanceGroup), key);
}

function heat(weight, palette = "heat") {
  const end = `--${palette}-${weight < 0.5 ? "low" : "high"}`;
  return `color-mix(in oklab, var(${end}) ${percent(Math.abs(weight - 0.5) * 2)}, var(--${palette}-middle))`;
}

function sparkline(row, from, now) {
  const known = isKnown(row) ? [...row.history, [now, row.weight]] : row.history;
  if (known.length === 0) return null;
  const [start, end] = [Date.parse(from), Date.parse(now)];
  const across = (at) => (100 * (Date.parse(at) - start)) / (end - start || 1);
  const points = known.map(([at, weight]) => [across(at), 1 - weight]);
  const lowest = Math.min(...known.map(([, weight]) => weight));
  return shape(
    "svg",
    {
      class: "history",
      viewBox: "0 0 100 1",
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `lowest of late: ${lowest.toFixed(2)}`,
    },
    shape("polygon", { points: [[points[0][0], 1], ...points, [points.at(-1)[0], 1]].join(" ") }),
    shape("polyline", { points: points.join(" ") }),
  );
}

function scoreRange(profiles) {
  const scores = profiles.map((row) => row.score).filter((score) => score !== null);
  if (scores.length === 0) return `score ${profiles[0]?.scoreState ?? "unknown"}`;
  return `score ${distinct([Math.min(...scores), Math.max(...scores)]).join("–")}`;
}

function grounds(row, now) {
  const age = row.lastEvidence && `${timeBetween(row.lastEvidence, now)} ago`;
  if (!isKnown(row)) return age ? `last evidence ${age}` : "no recent evidence";
  return `±${row.uncertainty.toFixed(2)} · ${row.source === "nodes" ? "running nodes" : `${row.source}, ${age}`}`;
}

function weightsCard({ capacity, now }) {
  const title = "Spot weights";
  const hint = "The chance that a zone delivers a Spot node that lasts";
  if (capacity.weights.length === 0) return card(title, hint, element("p.empty", "Nothing is known yet."));
  const from = [now, ...capacity.weights.flatMap((row) => row.history[0]?.[0] ?? [])].sort(
    (a, b) => Date.parse(a) - Date.parse(b),
  )[0];
  const architectures = distinct(capacity.weights.map((row) => row.arch))
    .sort()
    .reverse();
  const cell = (zone, arch) => {
    const here = (row) => row.zone === zone && row.arch === arch;
    const row = capacity.weights.find(here);
    if (!row) return element("td.soft", "not measured");
    const reading = element(
      "div.reading",
      element("strong", isKnown(row) ? row.weight.toFixed(2) : "unknown"),
      isShort(row) && element("b", `▼ short${row.shortSince ? ` for ${timeBetween(row.shortSince, now)}` : ""}`),
      element("small", scoreRange(capacity.zones.filter(here))),
    );
    const parts = [reading, element("small", grounds(row, now)), sparkline(row, from, now)];
    return styled(element(isShort(row) ? "td.short" : "td", parts), {
      background: isKnown(row) ? heat(row.weight) : "var(--track)",
    });
  };
  const zones = [...new Map(capacity.weights.map((row) => [row.zone, row.zoneId]))];
  const rows = zones.map(([zone, id]) =>
    element(
      "tr",
      element("th", zone, element("small", id)),
      architectures.map((arch) => cell(zone, arch)),
    ),
  );
  const head = element(
    "thead",
    element(
      "tr",
      element("th"),
      architectures.map((arch) => element("th", arch)),
    ),
  );
  return card(
    title,
    `${hint}, and its last ${timeBetween(from, now)}`,
    element("table.heat", head, element("tbody", rows)),
  );
}

function waitingCard({ provisioner, waitingByReason, now, dryRun }) {
  const rows = waitingByReason.map((group) => {
    const examples = provisioner.waiting.filter((pod) => pod.reason === group.reason);
    const names = examples.map(({ pod }) => pod).join(", ");
    const others = group.pods > examples.length ? ` and ${number(group.pods - examples.length)} more` : "";
    const tone = HARMLESS_REASONS.includes(group.reason) ? undefined : "bad";
    return [
      number(group.pods),
      tag(words(group.reason), tone),
      timeBetween(group.since, now),
      [examples[0].message, element("small", names + others)],
    ];
  });
  const table = list(["Pods", "Reason", "Longest", "Why the oldest waits"], rows, "No pod is waiting.");
  return card(dryRun ? "Pods that would wait" : "Waiting pods", "For any one pod: spotlevel explain NAMESPACE/POD", table);
}

function riskCard({ capacity, now }) {
  const causes = {
    reclaim: "EC2 reclaimed one of its nodes",
    depth: "EC2 gave fewer instances than were asked for",
    score: "its placement score fell",
  };
  // A dry zone puts dozens at risk, and those with nodes matter most.
  const withNodes = capacity.atRisk.filter((row) => row.nodes > 0).length;
  const rows = [...capacity.atRisk]
    .sort((a, b) => b.nodes - a.nodes || Date.parse(b.seen) - Date.parse(a.seen))
    .slice(0, Math.min(ROWS_SHOWN, Math.max(withNodes, 4)))
    .map((row) => [
      tag(counted(row.nodes, "node"), row.nodes > 0 && "warn"),
      element("span.soft", timeBetween(row.seen, now)),
      [`${row.instanceType} in ${row.zone}`, element("small", causes[row.cause])],
    ]);
  const more = capacity.atRisk.length - rows.length;
  const hint = `Spot offerings whose nodes may soon be reclaimed${more > 0 ? `; ${number(more)} more are not shown` : ""}`;
  return rows.length > 0 && card("At risk", hint, list(["Nodes", "Ago", "Offering and evidence"], rows));
}

function poolsCard({ provisioner }) {
  const rows = provisioner.pools.map((pool) => [
    pool.name,
    counted(pool.nodes, "node"),
    counted(pool.vcpus, "vCPU"),
    [tag(words(pool.state), pool.state === "active" ? undefined : "bad"), pool.detail && element("small", pool.detail)],
  ]);
  const { count, p50Seconds, p99Seconds } = provisioner.joinLatency;
  const joins =
    count > 0 ? `; nodes are Ready in ${p50Seconds.toFixed(0)} s (median), ${p99Seconds.toFixed(0)} s (99%)` : "";
  const hint = `${number(provisioner.nodesLaunched)} launched, ${counted(provisioner.evictions, "eviction")}${joins}`;
  return card("Pools", hint, list(["Pool", "Nodes", "vCPUs", "State"], rows, "There are no pools."));
}

function drainsCard({ provisioner, now }) {
  const rows = provisioner.drains
    .slice(0, ROWS_SHOWN)
    .map((drain) => [
      timeBetween(drain.since, now),
      tag(words(drain.reason), drain.blocker ? "warn" : undefined),
      [drain.node, drain.blocker && element("small", `Blocked: ${drain.blocker}`)],
    ]);
  return rows.length > 0 && card("Drains", "Longest first", list(["For", "Reason", "Node"], rows));
}

// Or a dozen reclaimed nodes would push out the launch that replaced them.
function runsOfAlike(decisions) {
  const runs = [];
  for (const decision of decisions) {
    const last = runs.at(-1);
    if (last?.action === decision.action && last.reason === decision.reason) last.others += 1;
    else runs.push({ ...decision, others: 0 });
  }
  return runs;
}

function decisionsCard({ provisioner, steering, now }) {
  const rows = runsOfAlike((provisioner ?? steering).decisions)
    .slice(0, ROWS_SHOWN)
    .map(({ at, action, subject, reason, others }) => [
      element("span.soft", timeBetween(at, now)),
      tag(words(action), ["launch-failed", "back-off", "abandon"].includes(action) ? "bad" : undefined),
      [subject, others > 0 && ` and ${others} more`, element("small", reason)],
    ]);
  return card("Decisions", "Newest first", list(["Ago", "Action", "What and why"], rows, "None yet."));
}

function probesCard({ capacity, now, dryRun }) {
  const rows = capacity.recentProbes
    .slice(0, ROWS_SHOWN)
    .map((probe) => [
      element("span.soft", timeBetween(probe.at, now)),
      probe.failure
        ? tag(`✕ ${probe.launched} of ${probe.asked}: ${probe.failure}`, "bad")
        : tag(`✓ ${probe.launched} of ${probe.asked}`),
      [`${probe.offering.instanceType} in ${probe.offering.zone}`, element("small", probe.reason)],
    ]);
  const answers = Object.entries(capacity.lastSuccess).map(([kind, at]) => `${kind} ${timeBetween(at, now)} ago`);
  const whenOn = dryRun ? "A dry run launches no probe." : "No launch probe yet.";
  const whenEmpty = capacity.dailyBudget === null ? "Launch probes are off (probes.launch.enabled)." : whenOn;
  const table = list(["Ago", "Launched", "Where and why"], rows, whenEmpty);
  return card("Probes", `Last answers: ${answers.join(", ") || "none yet"}`, table);
}
