// The list of runs. Its search, filters and order are all in the address.
const ROWS_AT_ONCE = 100;
const SHORT_ID = 10;

let view = address(); // as it was when the list was last worked out
let listed = traces;
const rowOf = new Map();

const scoresOf = (trace) => trace.scores.filter((score) => !view.get("score") || score.name === view.get("score"));

// The value of the chosen score, or else the lowest level of any.
function rankOf(trace) {
  const ranks = scoresOf(trace).map((score) => (view.get("score") ? score.value : score.level));
  const known = ranks.filter((rank) => rank !== null);
  return known.length ? Math.min(...known) : trace.scores.length && !view.get("score") ? Infinity : null;
}

const titleOf = (trace) => texts[trace.question || trace.name];
const shortened = (id) => (ID.test(id) ? id.slice(0, SHORT_ID) : id);
const openingSpan = (trace) => trace.spans.find((span) => search.findsSpan(span)) ?? trace.spans[trace.opensOn];

function link(trace) {
  const made = element("a", trace.question ? "" : "faint", marked(titleOf(trace)));
  const fields = Object.entries({ ...Object.fromEntries(view), find: "", ...placeOf(openingSpan(trace)) });
  made.href = `#${new URLSearchParams(fields.filter(([, value]) => value))}`;
  return made;
}

// A run's session or user, which filters the list when it is pressed.
function chooser(trace, field) {
  const id = texts[trace[field]];
  if (!id) return null;
  const made = button(shortened(id), () => change({ [field]: id }, { isStep: true }));
  made.title = `Show only ${id}`;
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
  { title: "Scores", name: "scores", key: (t) => rankOf(t), cell: (t) => t.scores.map(scoreChip) },
  { title: "Cost", name: "cost number", key: (t) => t.cost, largest: true, cell: (t) => [shortCost(t.cost, t)] },
  {
    title: "Time",
    name: "time number",
    key: (t) => t.durationMs,
    largest: true,
    cell: (t) => [duration(t.durationMs, t.estimated)],
  },
  { title: "Started", name: "started faint", key: (t) => t.startMs, largest: true, cell: (t) => [calendar.format(t.startMs)] },
  { title: "Session", name: "session", key: (t) => texts[t.session] || null, cell: (t) => [chooser(t, "session")] },
  { title: "User", name: "user", key: (t) => texts[t.user] || null, cell: (t) => [chooser(t, "user")] },
  {
    title: "Labels",
    name: "labels",
    key: (t) => t.labels.map((number) => texts[number]).join() || null,
    cell: (t) => t.labels.map((number) => chip(number)),
  },
].filter(({ key }) => traces.some((trace) => key(trace) !== null));

// Where a file has no run at all, its traces stand in for runs.
const isListed = (trace) => trace.isRun || !runs;
const WHICH = {
  "": ["All runs", isListed],
  failed: ["With a failure", (trace) => isListed(trace) && (trace.failures || isTrouble(trace))],
  low: ["With a low score", (trace) => isListed(trace) && scoresOf(trace).some(isLow)],
  other: ["Other traces", (trace) => !isListed(trace)],
};
const FILTERS = ["which", "score", "session", "user"];

function sortBy(column) {
  const isReversed = view.get("sort") === column.title.toLowerCase() && !view.get("reversed");
  change({ sort: column.title.toLowerCase(), reversed: isReversed && "1" });
}

// What is unknown comes last in either direction.
function sorted(found, column, direction) {
  const collator = new Intl.Collator("en", { numeric: true });
  const inOrder = ([first], [second]) => {
    if (first === null || second === null) return (first === null) - (second === null);
    return direction * (typeof first === "string" ? collator.compare(first, second) : first - second || 0);
  };
  return found.map((trace) => [column.key(trace), trace]).sort(inOrder).map(([, trace]) => trace);
}

// Works out which runs are listed and in which order, and sets the controls to say so.
function applyFilters(fields) {
  view = fields;
  const wanted = new Search(fields.get("q") ?? "");
  const [, isOfKind] = Object.hasOwn(WHICH, fields.get("which")) ? WHICH[fields.get("which")] : WHICH[""];
  const isOf = (trace, field) => !fields.get(field) || texts[trace[field]] === fields.get(field);
  listed = traces.filter(
    (trace) =>
      isOfKind(trace) &&
      isOf(trace, "session") &&
      isOf(trace, "user") &&
      (!fields.get("score") || scoresOf(trace).length) &&
      wanted.findsTrace(trace),
  );
  for (const column of COLUMNS) {
    column.heading.removeAttribute("aria-sort");
    if (column.title.toLowerCase() !== fields.get("sort")) continue;
    const direction = Boolean(column.largest) === Boolean(fields.get("reversed")) ? 1 : -1;
    column.heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    listed = sorted(listed, column, direction);
  }
  for (const field of FILTERS) byId(field).value = fields.get(field) ?? "";
  return wanted;
}

function listRow(trace) {
  const made = element("tr", "", ...COLUMNS.map((column) => element("td", column.name, ...column.cell(trace))));
  rowOf.set(trace, made);
  return made;
}

// Rows are drawn a hundred at a time, as the reader comes near them.
function drawRowsUpTo(count) {
  byId("runs").append(...listed.slice(rowOf.size, count).map(listRow));
}

function drawMoreIfNear() {
  const { scrollTop, clientHeight, scrollHeight } = byId("list");
  if (scrollTop + 3 * clientHeight > scrollHeight) drawRowsUpTo(rowOf.size + ROWS_AT_ONCE);
}

function drawList() {
  rowOf.clear();
  byId("runs").replaceChildren();
  byId("nothing").hidden = listed.length > 0;
  drawRowsUpTo(ROWS_AT_ONCE);
}

function offer(field, title, values) {
  const distinct = [...new Set(values)].filter(Boolean);
  byId(field).append(new Option(title, ""), ...distinct.map((value) => new Option(shortened(value), value)));
  byId(field).hidden = !distinct.length;
}

function setUpList() {
  for (const column of COLUMNS) {
    column.heading = element("th", column.name, button(column.title, () => sortBy(column)));
    byId("columns").append(column.heading);
  }
  const kinds = Object.entries(WHICH).filter(([, [, isOfKind]]) => traces.some(isOfKind));
  byId("which").append(...kinds.map(([value, [title]]) => new Option(title, value)));
  offer("score", "All scores", traces.flatMap((trace) => trace.scores.map((score) => score.name)));
  offer("session", "All sessions", traces.map((trace) => texts[trace.session]));
  offer("user", "All users", traces.map((trace) => texts[trace.user]));
  for (const field of FILTERS) {
    byId(field).addEventListener("change", ({ target }) => change({ [field]: target.value }, { isStep: true }));
  }
  byId("list").addEventListener("scroll", drawMoreIfNear);
}
