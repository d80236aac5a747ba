// The findings of `spotlevel diagnose`, as the daemon makes them.

// The other cards can show a high skew beside this: in a small group, or among a dry run's virtual nodes.
const NO_FINDING = "No finding. It judges the real nodes, and takes a gap of up to two nodes or a skew of up to 0.1 for chance.";

// The card is drawn anew only when its findings change, and an opened fix then stays open.
const openFixes = new Set();
let drawnFindings = {};

function findingsCard({ diagnosis }) {
  if (!diagnosis) return null;
  const key = JSON.stringify({ ...diagnosis, groups: null });
  if (drawnFindings.key !== key) drawnFindings = { key, card: drawFindings(diagnosis) };
  return drawnFindings.card;
}

function drawFindings({ findings, exposed, unchecked }) {
  const folded = (key, summary, content) => {
    const details = element("details", element("summary", summary), content);
    details.open = openFixes.has(key);
    details.addEventListener("toggle", () => (details.open ? openFixes.add(key) : openFixes.delete(key)));
    return details;
  };
  const finding = ({ cause, message, fix, explainedVcpus }) =>
    element(
      "div.group",
      element("h3", cause, explainedVcpus > 0 && tag(`explains ${counted(explainedVcpus, "vCPU")} of the gap`, "warn")),
      element("p", message),
      folded(fix, "Fix", element("pre", fix)),
    );
  const exposure = ({ workload, zone, share }) => element("li", `${workload}: ${percent(share)} of its pods are in ${zone}`);
  const notes = unchecked.map((note) => element("li", note));
  return card(
    "Diagnosis",
    "Why the zones are uneven, the most important cause first",
    element(
      "div.findings",
      findings.length > 0 ? findings.map(finding) : element("p.empty", NO_FINDING),
      exposed.length > 0 &&
        folded("exposed", "Workloads that the loss of one zone would take down", element("ul", exposed.map(exposure))),
      notes.length > 0 && folded("unchecked", "Not checked", element("ul", notes)),
    ),
  );
}
