// The history's heat map, from /api/v1/history.

const RANGES = [
  ["All", ""],
  ["6 h", "6h"],
  ["24 h", "24h"],
  ["7 d", "168h"],
];
const SIGNALS = {
  score: { title: "Placement score", scale: "1 to 10", part: (score) => (score - 1) / 9, text: (score) => score },
  launched: { title: "Instances launched", scale: "of those asked for", part: (part) => part, text: percent },
  held: { title: "Nodes left after a reclaim", scale: "in the worst-hit offering", part: (part) => part / 2, text: percent },
};
// Reading a month is work for the daemon, so a longer map is asked for less often.
const REFRESHES_IN_A_CELL = 20;

const moment = (millis) => new Date(millis).toISOString().slice(5, 16).replace("T", " ");

function strip(lane, map, readout) {
  const { part, text } = SIGNALS[lane.signal];
  const name = `${lane.zone} ${lane.arch ?? "other"}`;
  const lowest = Math.min(...lane.cells.filter(Boolean).map((cell) => cell.lowest));
  const box = (cell, x) => styled(shape("rect", { x, width: 1, height: 1 }), { fill: heat(part(cell.mean), "map") });
  const drawing = shape(
    "svg",
    {
      class: "strip",
      viewBox: `0 0 ${lane.cells.length} 1`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": `${name}, lowest ${text(lowest)}`,
    },
    ...lane.cells.flatMap((cell, x) => (cell ? box(cell, x) : [])),
  );
  drawing.onpointermove = drawing.onpointerdown = ({ clientX }) => {
    const { left, width } = drawing.getBoundingClientRect();
    const x = Math.max(0, Math.min(lane.cells.length - 1, Math.floor(((clientX - left) / width) * lane.cells.length)));
    const cell = lane.cells[x];
    const value = cell ? `${text(cell.mean)}, at worst ${text(cell.lowest)}` : "not measured";
    readout.textContent = `${name}, ${moment(Date.parse(map.from) + x * map.stepSeconds * 1000)} UTC: ${value}`;
  };
  return [element("span", lane.zone, " ", element("small", lane.arch ?? "other")), drawing];
}

function signalPanel(signal, map, readout) {
  const lanes = map.lanes.filter((lane) => lane.signal === signal);
  if (lanes.length === 0) return null;
  const axis = element("div.axis", element("small", moment(Date.parse(map.from))), element("small", "now"));
  return element(
    "div.group",
    element("h3", SIGNALS[signal].title, element("small", SIGNALS[signal].scale)),
    element("div.lanes", lanes.map((lane) => strip(lane, map, readout)), element("span"), axis),
  );
}

function heatMap(map) {
  if (map.lanes.length === 0) return [element("p.empty", "Nothing was measured in this time.")];
  const readout = element("span.readout", "Point at a cell to read it.");
  const entry = (kind, meaning) => element("span", element(`i.${kind}`), meaning);
  const damage = map.damagedLines > 0 && element("span", `${counted(map.damagedLines, "damaged line")} left out`);
  return [
    element("div.panels", Object.keys(SIGNALS).map((signal) => signalPanel(signal, map, readout))),
    element("div.key", entry("low", "scarce"), entry("high", "plentiful"), entry("gap", "not measured"), damage, readout),
  ];
}

// One card that outlives the page's redrawing, so that its buttons keep their focus.
function historyCard() {
  const [hint, content, link] = [element("span"), element("div"), element("a", "CSV")];
  const state = { range: "", due: 0, request: 0 };
  const buttons = RANGES.map(([label, range]) => {
    const button = element("button", label);
    button.onclick = () => load(range);
    return button;
  });

  async function load(range) {
    const request = ++state.request;
    Object.assign(state, { range, due: Infinity });
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", RANGES[index][1] === range));
    const last = range && `&last=${range}`;
    link.href = `api/v1/history?format=csv${last}`;
    try {
      const response = await fetch(`api/v1/history?format=json${last}`, { signal: AbortSignal.timeout(25000) });
      const map = await response.json();
      if (request !== state.request) return;
      if (!response.ok) throw new Error(map.error);
      const step = timeBetween(new Date(0).toISOString(), new Date(map.stepSeconds * 1000).toISOString());
      hint.textContent = `Each cell is ${step}, in UTC.${map.stored ? "" : " Set history.dir to keep it across restarts."}`;
      content.replaceChildren(...heatMap(map));
      state.due = Date.parse(map.now) + (map.stepSeconds * 1000) / REFRESHES_IN_A_CELL;
      // Until the first rows are there, asking costs nothing.
      if (map.rows === 0) state.due = 0;
    } catch (error) {
      if (request !== state.request) return;
      content.replaceChildren(notice("bad", "No history", error.message));
      state.due = 0;
    }
  }

  const node = card("History", hint, element("div.ranges", buttons, link), content);
  return (status) => {
    if (Date.parse(status.now) >= state.due) load(state.range);
    return node;
  };
}
