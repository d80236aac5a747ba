// Building elements, and putting figures into words.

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
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function card(title, hint, ...content) {
  return element("section", element("h2", title), element("p.hint", hint), ...content);
}

// The last column takes the room that the others leave.
function list(headings, rows, whenEmpty) {
  if (rows.length === 0) return element("p.empty", whenEmpty);
  const cell = (content, index) => element(index === headings.length - 1 ? "td.grow" : "td", content);
  const head = element(
    "thead",
    element(
      "tr",
      headings.map((heading) => element("th", heading)),
    ),
  );
  return element(
    "table.list",
    head,
    element(
      "tbody",
      rows.map((row) => element("tr", row.map(cell))),
    ),
  );
}

const tag = (text, tone) => element(tone ? `span.tag.${tone}` : "span.tag", text);
const notice = (tone, title, text) => element(`p.notice.${tone}`, element("strong", title), text);
