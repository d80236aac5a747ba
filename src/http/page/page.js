"use strict";

const REFRESH_MILLIS = 2000;
const PATIENCE_MILLIS = 10000;
const ROWS_SHOWN = 10;
const PASSING_REASONS = ["node-starting", "scheduler"];

// Names come from the cluster, so they are only ever appended as text.
function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length > 0) node.classList.add(...classes);
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const distinct = (items) => [...new Set(items)];
const number = (value) => value.toLocaleString("en");
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (part) => `${Math.round(part * 100)}%`;
const dollars = (amount) => `$${amount.toFixed(2)}`;
const words = (name) => name.replaceAll("-", " ");
const vcpus = (load) => load.ownVcpus + load.otherVcpus;

function timeBetween(earlier, later) {
  const seconds = Math.max(0, Math.floor((Date.parse(later) - Date.parse(earlier)) / 1000));
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function card(id, title, hint, ...content) {
  const section = element("section", element("h2", title), element("p.hint", hint), ...content);
  section.id = id;
  return section;
}

// The last column takes the room that the others leave.
function list(headings, rows, whenEmpty) {
  if (rows.length === 0) return element("p.empty", whenEmpty);
  const cell = (content, index) => element(index === headings.length - 1 ? "td.grow" : "td", content);
  const head = element("thead", element("tr", headings.map((heading) => element("th", heading))));
  return element("table.list", head, element("tbody", rows.map((row) => element("tr", row.map(cell)))));
}

const tag = (text, tone) => element(tone ? `span.tag.${tone}` : "span.tag", text);
const notice = (tone, title, text) => element(`p.notice.${tone}`, element("strong", title), text);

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
    !status.ready && notice("warn", "Starting", "The region and the cluster have not been read yet."),
    paused && notice("warn", "Paused", `${paused} Undo it with: spotlevel resume`),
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
    element(bad ? "div.tile.bad" : "div.tile", element("small", title), element("strong", value), element("small", detail));
  const [worst] = [...balance].sort((a, b) => isLevel(a) - isLevel(b) || b.skew - a.skew);
  const short = capacity.weights.filter((row) => row.short);
  const stuck = sum(waitingByReason.filter((group) => !PASSING_REASONS.includes(group.reason)), (group) => group.pods);
  const nodes = (wanted) => sum(provisioner.nodes.filter(wanted), (count) => count.nodes);
  const budget = capacity.budgetExhausted ? "the budget is spent" : `of ${dollars(capacity.dailyBudget ?? 0)}`;
  return element(
    "div.tiles",
    worst && tile("Zones", isLevel(worst) ? "Level" : "Skewed", `skew ${worst.skew.toFixed(2)}, ${worst.arch}`, !isLevel(worst)),
    capacity.weights.length > 0 &&
      (short.length > 0
        ? tile("Spot capacity", `${short.length} short`, short.map((row) => `${row.zone} ${row.arch}`).join(", "), true)
        : tile("Spot capacity", "None short", `lowest weight ${Math.min(...capacity.weights.map((row) => row.weight)).toFixed(2)}`)),
    provisioner && [
      tile("Nodes", number(nodes(() => true)), `${nodes((count) => count.stage === "starting")} starting, ${nodes((count) => count.capacityType !== "spot")} on-demand`),
      tile("Waiting pods", number(sum(waitingByReason, (group) => group.pods)), `${number(stuck)} with no node coming`, stuck > 0),
    ],
    clusterCost !== null && tile("Cluster cost", `${dollars(clusterCost)}/h`, dryRun ? `${dollars(dryRun.clusterCost)}/h under spotlevel` : "every priced node"),
    capacity.dailyBudget !== null && tile("Probes today", dollars(capacity.spentToday), budget, capacity.budgetExhausted),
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
    element("span.amount", element("strong", number(vcpus(load))), element("span.soft", ` · ${percent(vcpus(load) / (total || 1))}`)),
  ];
  const verdict = isLevel(balance) ? tag("✓ level within one node") : tag("▲ skewed", "bad");
  const detail = `${balance.group} · ${counted(total, "vCPU")} · skew ${balance.skew.toFixed(2)}`;
  return element(
    "div.group",
    element("h3", balance.arch, element("small", detail), verdict),
    element("div.bars", Object.entries(balance.zones).map(bar)),
  );
}

function balanceCard(id, title, hint, balances) {
  if (balances.length === 0) return card(id, title, hint, element("p.empty", "No nodes in sight. Watching a cluster needs cluster.observe or the provisioner."));
  const entry = (kind, meaning) => element("span", element(`i.${kind}`), meaning);
  const key = element("div.key", entry("own", "spotlevel's nodes"), entry("other", "other nodes"), entry("share", "the zone's share"));
  return card(id, title, hint, balances.map(balanceGroup), key);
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
    { class: "history", viewBox: "0 0 100 1", preserveAspectRatio: "none", role: "img", "aria-label": `lowest of late: ${lowest.toFixed(2)}` },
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
  if (capacity.weights.length === 0) return card("weights", title, hint, element("p.empty", "Nothing is known yet."));
  const from = [now, ...capacity.weights.flatMap((row) => row.history[0]?.[0] ?? [])].sort((a, b) => Date.parse(a) - Date.parse(b))[0];
  const architectures = distinct(capacity.weights.map((row) => row.arch)).sort().reverse();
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
    return styled(element(row.short ? "td.short" : "td", reading, sparkline(row, from, now)), { background: heat(row.weight) });
  };
  const zones = [...new Map(capacity.weights.map((row) => [row.zone, row.zoneId]))];
  const rows = zones.map(([zone, id]) => element("tr", element("th", zone, element("small", id)), architectures.map((arch) => cell(zone, arch))));
  const head = element("thead", element("tr", element("th"), architectures.map((arch) => element("th", arch))));
  return card("weights", title, `${hint}, and its last ${timeBetween(from, now)}`, element("table.heat", head, element("tbody", rows)));
}

function waitingCard({ provisioner, waitingByReason, now }) {
  const rows = waitingByReason.map((group) => {
    const examples = provisioner.waiting.filter((pod) => pod.reason === group.reason);
    const names = examples.map(({ pod }) => pod).join(", ");
    const others = group.pods > examples.length ? ` and ${number(group.pods - examples.length)} more` : "";
    const tone = PASSING_REASONS.includes(group.reason) ? undefined : "bad";
    return [number(group.pods), tag(words(group.reason), tone), timeBetween(group.since, now), [examples[0].message, element("small", names + others)]];
  });
  const table = list(["Pods", "Reason", "Longest", "Why the oldest waits"], rows, "No pod is waiting.");
  return card("waiting", "Waiting pods", "For any one pod: spotlevel explain NAMESPACE/POD", table);
}

function poolsCard({ provisioner }) {
  const rows = provisioner.pools.map((pool) => [
    pool.name,
    number(pool.nodes),
    number(pool.vcpus),
    [tag(words(pool.state), pool.state === "active" ? undefined : "bad"), pool.detail && element("small", pool.detail)],
  ]);
  const { count, p50Seconds, p99Seconds } = provisioner.joinLatency;
  const joins = count > 0 ? `; nodes are Ready in ${p50Seconds.toFixed(0)} s (median), ${p99Seconds.toFixed(0)} s (99%)` : "";
  const hint = `${number(provisioner.nodesLaunched)} launched, ${counted(provisioner.evictions, "eviction")}${joins}`;
  return card("pools", "Pools", hint, list(["Pool", "Nodes", "vCPUs", "State"], rows, "There are no pools."));
}

function drainsCard({ provisioner, now }) {
  const rows = provisioner.drains.slice(0, ROWS_SHOWN).map((drain) => [
    timeBetween(drain.since, now),
    tag(words(drain.reason), drain.blocker ? "warn" : undefined),
    [drain.node, drain.blocker && element("small", `Blocked: ${drain.blocker}`)],
  ]);
  return rows.length > 0 && card("drains", "Drains", "Longest first", list(["For", "Reason", "Node"], rows));
}

function decisionsCard({ provisioner, now }) {
  const rows = provisioner.decisions.slice(0, ROWS_SHOWN).map((decision) => [
    element("span.soft", timeBetween(decision.at, now)),
    tag(words(decision.action), ["launch-failed", "back-off", "abandon"].includes(decision.action) ? "bad" : undefined),
    [decision.subject, element("small", decision.reason)],
  ]);
  return card("decisions", "Decisions", "Newest first", list(["Ago", "Action", "What and why"], rows, "None yet."));
}

function probesCard({ capacity, now }) {
  const rows = capacity.recentProbes.slice(0, ROWS_SHOWN).map((probe) => [
    element("span.soft", timeBetween(probe.at, now)),
    probe.failure ? tag(`✕ ${probe.launched} of ${probe.asked}: ${probe.failure}`, "bad") : tag(`✓ ${probe.launched} of ${probe.asked}`),
    [`${probe.offering.instanceType} in ${probe.offering.zone}`, element("small", probe.reason)],
  ]);
  const answers = Object.entries(capacity.lastSuccess).map(([kind, at]) => `${kind} ${timeBetween(at, now)} ago`);
  const whenEmpty = capacity.dailyBudget === null ? "Launch probes are off (probes.launch.enabled)." : "No launch probe yet.";
  const table = list(["Ago", "Launched", "Where and why"], rows, whenEmpty);
  return card("probes", "Probes", `Last answers: ${answers.join(", ") || "none yet"}`, table);
}

function body(status) {
  if (!status.leader) {
    const text = status.leaseHolder ? `This replica cannot reach the leader. Ask ${status.leaseHolder}.` : "No leader is known yet.";
    return [notice("warn", "Follower", text)];
  }
  const { provisioner, dryRun } = status;
  const hint = `vCPUs in each zone${provisioner ? `, balanced ${provisioner.balanceMode}` : ""}`;
  return [
    notices(status),
    tiles(status),
    element("div.row", balanceCard("balance", "Balance", hint, status.balance), weightsCard(status)),
    dryRun && balanceCard("dry-run", "Balance under spotlevel", "The same pods on virtual nodes", dryRun.balance),
    provisioner
      ? element(
          "div.row",
          element("div.column", waitingCard(status), drainsCard(status), decisionsCard(status)),
          element("div.column", poolsCard(status), probesCard(status)),
        )
      : probesCard(status),
  ];
}

function render(status) {
  const fill = (id, ...content) => document.getElementById(id).replaceChildren(...element("div", ...content).childNodes);
  document.title = `${status.simulated ? "SIMULATED · " : ""}${status.cluster ?? status.region} · spotlevel`;
  fill("identity", [status.cluster, status.region, words(status.mode)].map((text) => text && tag(text)));
  fill("clock", `${status.now.slice(0, 19).replace("T", " ")} UTC${status.simulated ? ", simulated" : ""}`);
  fill("version", `version ${status.version}${status.leaseHolder ? `, led by ${status.leaseHolder}` : ""}`);
  fill("main", ...body(status));
}

function showOffline(error) {
  const offline = document.getElementById("offline");
  offline.hidden = !error;
  offline.textContent = error ? `The daemon does not answer (${error.message}). What follows is out of date.` : "";
  document.getElementById("main").classList.toggle("stale", Boolean(error));
}

async function refresh() {
  try {
    // Relative, so that the page works under a proxy's path.
    const response = await fetch("api/v1/status", { signal: AbortSignal.timeout(PATIENCE_MILLIS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    const status = await response.json();
    // Redrawing would drop the text that someone is about to copy.
    if (getSelection().isCollapsed) render(status);
    else document.getElementById("clock").textContent = "Held while text is selected";
    showOffline(null);
  } catch (error) {
    showOffline(error);
  }
  setTimeout(refresh, REFRESH_MILLIS);
}

refresh();
