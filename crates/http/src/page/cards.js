// Each part of the page, from /api/v1/status.

const ROWS_SHOWN = 10;
// A node is coming, or the pod is another provisioner's to serve.
const HARMLESS_REASONS = ["node-starting", "scheduler", "out-of-scope", "karpenter"];

function notices(status) {
  const paused = {
    all: "Nothing is launched, probed or removed.",
    disruption: "No node is removed by choice. Launches and interruptions go on.",
  }[status.paused];
  const exclusion = ({ zone, by, until }) =>
    `${zone} takes no new nodes (${words(by)})${until ? ` for another ${timeBetween(status.now, until)}` : ""}.`;
  return [
    status.simulated && notice("warn", "SIMULATED", "Nothing here comes from AWS or a real cluster."),
    status.mode === "dry-run" && notice("warn", "Dry run", "spotlevel's nodes and decisions are virtual."),
    paused && notice("warn", "Paused", `${paused} Undo it with: spotlevel resume${status.brakesError ? " --all" : ""}`),
    status.excludedZones.map((excluded) => notice("warn", "Zone excluded", exclusion(excluded))),
    status.configError && notice("bad", "Config rejected", `The one before it is still in use.\n${status.configError}`),
    status.provisioner?.removalsHalted && notice("bad", "Removals halted", "Too many nodes are NotReady."),
    distinct([...status.problems, ...status.capacity.problems]).map((text) => notice("bad", "Problem", text)),
  ];
}

function isLevel(balance) {
  const loads = Object.values(balance.zones);
  const total = sum(loads, vcpus);
  const surpluses = loads.map((load) => vcpus(load) - load.share * total);
  return Math.round(Math.max(...surpluses) - Math.min(...surpluses)) <= balance.largestNodeVcpus;
}

function tiles({ balance, capacity, provisioner, waitingByReason, clusterCost, dryRun }) {
  const tile = (title, value, detail, bad) =>
    element(
      bad ? "div.tile.bad" : "div.tile",
      element("small", title),
      element("strong", value),
      element("small", detail),
    );
  const [worst] = [...balance].sort((a, b) => isLevel(a) - isLevel(b) || b.skew - a.skew);
  const short = capacity.weights.filter((row) => row.short);
  const stuck = sum(
    waitingByReason.filter((group) => !HARMLESS_REASONS.includes(group.reason)),
    (group) => group.pods,
  );
  const nodes = (wanted) => sum(provisioner.nodes.filter(wanted), (count) => count.nodes);
  const budget = capacity.budgetExhausted ? "the budget is spent" : `of ${dollars(capacity.dailyBudget ?? 0)}`;
  return element(
    "div.tiles",
    worst &&
      tile(
        "Zones",
        isLevel(worst) ? "Level" : "Skewed",
        `skew ${worst.skew.toFixed(2)}, ${worst.arch}`,
        !isLevel(worst),
      ),
    capacity.weights.length > 0 &&
      (short.length > 0
        ? tile("Spot capacity", `${short.length} short`, short.map((row) => `${row.zone} ${row.arch}`).join(", "), true)
        : tile(
            "Spot capacity",
            "None short",
            `lowest weight ${Math.min(...capacity.weights.map((row) => row.weight)).toFixed(2)}`,
          )),
    provisioner && [
      tile(
        "Nodes",
        number(nodes(() => true)),
        `${nodes((count) => count.stage === "starting")} starting, ${nodes((count) => count.capacityType !== "spot")} on-demand`,
      ),
      tile(
        "Waiting pods",
        number(sum(waitingByReason, (group) => group.pods)),
        stuck > 0 ? `${number(stuck)} with no node coming` : "none stuck",
        stuck > 0,
      ),
    ],
    clusterCost !== null &&
      tile(
        "Cluster cost",
        `${dollars(clusterCost)}/h`,
        dryRun ? `${dollars(dryRun.clusterCost)}/h under spotlevel` : "every priced node",
      ),
    capacity.dailyBudget !== null &&
      tile(
        "Probes today",
        capacity.spentToday === null ? "Unknown" : dollars(capacity.spentToday),
        budget,
        capacity.budgetExhausted,
      ),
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
      styled(element("div.share"), { left: extent(load.share * total) }),
    ),
    element(
      "span.amount",
      element("strong", number(vcpus(load))),
      element("span.soft", ` · ${percent(vcpus(load) / (total || 1))}`),
    ),
  ];
  const verdict = isLevel(balance) ? tag("✓ level within one node") : tag("▲ skewed", "bad");
  const detail = `${balance.group} · ${counted(total, "vCPU")} · skew ${balance.skew.toFixed(2)}`;
  return element(
    "div.group",
    element("h3", balance.arch, element("small", detail), verdict),
    element("div.bars", Object.entries(balance.zones).map(bar)),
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
    entry("share", "the zone's share"),
  );
  return card(title, hint, balances.map(balanceGroup), key);
}

function heat(weight) {
  const end = weight < 0.5 ? "--heat-low" : "--heat-high";
  return `color-mix(in oklab, var(${end}) ${percent(Math.abs(weight - 0.5) * 2)}, var(--heat-middle))`;
}

function sparkline(row, from, now) {
  const [start, end] = [Date.parse(from), Date.parse(now)];
  const across = (at) => (100 * (Date.parse(at) - start)) / (end - start || 1);
  const points = [...row.history, [now, row.weight]].map(([at, weight]) => [across(at), 1 - weight]);
  const lowest = Math.min(row.weight, ...row.history.map(([, weight]) => weight));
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
      element("strong", row.weight.toFixed(2)),
      row.short && element("b", "▼ short"),
      element("small", scoreRange(capacity.zones.filter(here))),
    );
    return styled(element(row.short ? "td.short" : "td", reading, sparkline(row, from, now)), {
      background: heat(row.weight),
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

function waitingCard({ provisioner, waitingByReason, now }) {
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
  return card("Waiting pods", "For any one pod: spotlevel explain NAMESPACE/POD", table);
}

function poolsCard({ provisioner }) {
  const rows = provisioner.pools.map((pool) => [
    pool.name,
    number(pool.nodes),
    number(pool.vcpus),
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

function decisionsCard({ provisioner, now }) {
  const rows = runsOfAlike(provisioner.decisions)
    .slice(0, ROWS_SHOWN)
    .map(({ at, action, subject, reason, others }) => [
      element("span.soft", timeBetween(at, now)),
      tag(words(action), ["launch-failed", "back-off", "abandon"].includes(action) ? "bad" : undefined),
      [subject, others > 0 && ` and ${others} more`, element("small", reason)],
    ]);
  return card("Decisions", "Newest first", list(["Ago", "Action", "What and why"], rows, "None yet."));
}

function probesCard({ capacity, now }) {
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
  const whenEmpty =
    capacity.dailyBudget === null ? "Launch probes are off (probes.launch.enabled)." : "No launch probe yet.";
  const table = list(["Ago", "Launched", "Where and why"], rows, whenEmpty);
  return card("Probes", `Last answers: ${answers.join(", ") || "none yet"}`, table);
}
