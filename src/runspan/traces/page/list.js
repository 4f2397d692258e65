// The list of runs, which can be sorted and filtered.

const lowest = (trace) => {
  const levels = trace.scores.map((score) => score.level).filter((level) => level !== null);
  return levels.length ? Math.min(...levels) : null;
};
const titleOf = (trace) => texts[trace.question || trace.name];
const openingSpan = (trace) =>
  trace.spans.find((span) => search.spans.has(span)) ?? trace.spans[trace.opensOn];

function link(trace) {
  const made = element("a", trace.question ? "" : "faint", marked(titleOf(trace)));
  made.href = addressOf(openingSpan(trace));
  return made;
}

// A first click on a heading puts the worst first, which for some is the `largest`.
const COLUMNS = [
  { title: "Question", name: "question", key: titleOf, cell: (t) => [link(t)] },
  { title: "Outcome", name: "outcomes", key: (t) => mood(t), largest: true, cell: (t) => [outcome(t)] },
  {
    title: "Failures",
    name: "failures",
    key: (t) => t.failures,
    largest: true,
    cell: (t) => [t.failures && element("span", "outcome trouble", `${t.failures} failed`)],
  },
  { title: "Scores", name: "scores", key: lowest, cell: (t) => t.scores.map(scoreChip) },
  { title: "Cost", name: "cost number", key: (t) => t.cost, largest: true, cell: (t) => [shortCost(t.cost, t)] },
  {
    title: "Time",
    name: "time number",
    key: (t) => t.durationMs,
    largest: true,
    cell: (t) => [duration(t.durationMs, t.estimated)],
  },
  { title: "Started", name: "started faint", key: (t) => t.startMs, largest: true, cell: (t) => [calendar.format(t.startMs)] },
  {
    title: "Labels",
    name: "labels",
    key: (t) => t.labels.map((number) => texts[number]).join() || null,
    cell: (t) => t.labels.map((number) => chip(number)),
  },
];

// Where a file has no run at all, its traces stand in for runs.
const isListed = (trace) => trace.isRun || !runs;
const WHICH = {
  "All runs": isListed,
  "With a failure": (trace) => isListed(trace) && (trace.failures || isTrouble(trace)),
  "With a low score": (trace) => isListed(trace) && trace.scores.some(isLow),
  "Other traces": (trace) => !isListed(trace),
};

const order = { column: null, direction: 1 };
const rowOf = new Map();

function sortBy(column) {
  order.direction = order.column === column ? -order.direction : column.largest ? -1 : 1;
  order.column = column;
  for (const each of COLUMNS) each.heading.removeAttribute("aria-sort");
  column.heading.setAttribute("aria-sort", order.direction > 0 ? "ascending" : "descending");
  drawList();
}

// What is unknown comes last in either direction.
function inOrder(one, other) {
  const [first, second] = [one, other].map(order.column.key);
  if (first === null || second === null) return (first === null) - (second === null);
  const difference = typeof first === "string" ? first.localeCompare(second, "en", { numeric: true }) : first - second;
  return order.direction * difference;
}

function listRow(trace) {
  const made = element("tr", "", ...COLUMNS.map((column) => element("td", column.name, ...column.cell(trace))));
  rowOf.set(trace, made);
  return made;
}

function drawList() {
  const wanted = traces.filter(WHICH[byId("which").value]);
  const found = search.pattern ? wanted.filter(isTraceFound) : wanted;
  rowOf.clear();
  byId("runs").replaceChildren(...(order.column ? found.toSorted(inOrder) : found).map(listRow));
}

function setUpList() {
  for (const column of COLUMNS) {
    column.heading = element("th", column.name, button(column.title, () => sortBy(column)));
    byId("columns").append(column.heading);
  }
  const offered = Object.keys(WHICH).filter((title) => traces.some(WHICH[title]));
  byId("which").append(...offered.map((title) => new Option(title)));
  drawList();
}
