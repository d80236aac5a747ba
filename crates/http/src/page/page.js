// Laying the cards out, and keeping them up to date.

const REFRESH_MILLIS = 1000;
const PATIENCE_MILLIS = 10000;

const pastCard = historyCard();

function body(status) {
  if (!status.leader) {
    const text = status.leaseHolder
      ? `This replica cannot reach the leader. Ask ${status.leaseHolder}.`
      : "It is starting, or no replica leads just now.";
    return [notice("warn", "Not the leader", text)];
  }
  const { provisioner, dryRun, steering } = status;
  const otherwise = dryRun?.balance ?? steering?.balanceIfSteered;
  const how = dryRun ? "The same pods on virtual nodes" : "Had the new claims been steered";
  const hint = `vCPUs in each zone${provisioner && !dryRun ? `, balanced ${provisioner.balanceMode}` : ""}`;
  const balance = balanceCard(otherwise ? "Balance now" : "Balance", hint, status.balance);
  return [
    notices(status),
    tiles(status),
    otherwise
      ? [
          element(
            "div.row",
            balance,
            balanceCard("Balance under spotlevel", how, otherwise),
          ),
          weightsCard(status),
        ]
      : element("div.row", balance, weightsCard(status)),
    findingsCard(status),
    pastCard(status),
    provisioner
      ? element(
          "div.row",
          element("div.column", decisionsCard(status), poolsCard(status)),
          element("div.column", waitingCard(status), riskCard(status), probesCard(status), drainsCard(status)),
        )
      : element("div.row", steering && decisionsCard(status), probesCard(status), riskCard(status)),
  ];
}

// A child that is there already stays put, since taking it out would lose its focus and a click under way.
function fill(id, ...content) {
  const parent = document.getElementById(id);
  const children = content.flat(Infinity).filter(Boolean);
  [...parent.childNodes].filter((child) => !children.includes(child)).forEach((child) => child.remove());
  children.forEach((child, index) => {
    const there = parent.childNodes[index];
    if (!there) parent.append(child);
    else if (there !== child) there.before(child);
  });
}

function render(status) {
  document.title = `${status.simulated ? "SIMULATED · " : ""}${status.cluster ?? status.region} · spotlevel`;
  fill(
    "identity",
    [status.cluster, status.region, words(status.mode)].map((text) => text && tag(text)),
  );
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
