// Laying the cards out, and keeping them up to date.

const REFRESH_MILLIS = 1000;
const PATIENCE_MILLIS = 10000;

function body(status) {
  if (!status.leader) {
    const text = status.leaseHolder
      ? `This replica cannot reach the leader. Ask ${status.leaseHolder}.`
      : "It is starting, or no replica leads just now.";
    return [notice("warn", "Not the leader", text)];
  }
  const { provisioner, dryRun } = status;
  const hint = `vCPUs in each zone${provisioner ? `, balanced ${provisioner.balanceMode}` : ""}`;
  const balance = balanceCard("Balance", hint, status.balance);
  return [
    notices(status),
    tiles(status),
    dryRun
      ? [
          element(
            "div.row",
            balance,
            balanceCard("Balance under spotlevel", "The same pods on virtual nodes", dryRun.balance),
          ),
          weightsCard(status),
        ]
      : element("div.row", balance, weightsCard(status)),
    findingsCard(status),
    provisioner
      ? element(
          "div.row",
          element("div.column", decisionsCard(status), poolsCard(status)),
          element("div.column", waitingCard(status), probesCard(status), drainsCard(status)),
        )
      : probesCard(status),
  ];
}

function render(status) {
  const fill = (id, ...content) =>
    document.getElementById(id).replaceChildren(...element("div", ...content).childNodes);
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
