// Keys, clicks and the address.

const searchBox = byId("search");
const onlyRun = hasList ? runs === 1 && traces.find((trace) => trace.isRun) : traces[0];
const firstSpan = () => (onlyRun ? onlyRun.spans[onlyRun.opensOn] : null);

function showTotals() {
  const { model_ns, tools_ns, waiting_ns } = summary.time;
  const split = `model ${duration(model_ns / 1e6)}, tools ${duration(tools_ns / 1e6)}`;
  byId("totals").textContent = joined(
    runs > 1 && counted(runs, "run"),
    counted(summary.spans, "span"),
    tokens(summary.input_tokens, summary.output_tokens, !summary.usage_complete),
    cost(summary.cost, { partialCost: !summary.cost_complete, estimatedCost: summary.cost_estimated }),
    !summary.cost_complete && !isPriced && "--prices estimates the costs that are missing",
    model_ns && `${split}, waiting ${duration(waiting_ns / 1e6)}`,
  );
  const part = `It shows ${whole(spans.length)} of ${counted(summary.spans, "span")}, and the totals are of all.`;
  byId("filtered").textContent = filters.length
    ? `This page is filtered by ${filters.join(" and ")}. ${spans.length < summary.spans ? part : ""}`
    : "";
  byId("filtered").append(` ${sampleNote}`);
}

// In a run, the search box has that run's own search. It starts as the list's, and never replaces it.
const typedIn = (fields) => ((chosen && fields.get("find")) || fields.get("q") || "").trimStart();
const listFieldsOf = (fields) => ["q", "sort", "reversed", ...FILTERS].map((name) => fields.get(name)).join("\n");

// The spans that Enter and "Next failure" go through: those of the listed runs, in their order.
function spansInReach() {
  const isOutside = chosen && !listed.includes(chosen.trace);
  return (isOutside ? [chosen.trace, ...listed] : listed).flatMap((trace) => trace.spans);
}

function showCount() {
  const isFiltered = ["q", ...FILTERS].some((name) => view.get(name));
  const ofRuns = isFiltered ? `${whole(listed.length)} of ${whole(traces.length)}` : "";
  const count = () => spansInReach().filter((span) => search.findsSpan(span)).length;
  byId("matches").textContent = chosen ? (search.isEmpty ? "" : `${whole(count())} found`) : ofRuns;
}

let filteredBy = null;
let drawnBy = null;

// Draws what the address says. Nothing else holds the page's state.
function render() {
  const fields = address();
  const before = chosen;
  chosen = spanAt(fields) ?? (fields.has("list") ? null : firstSpan());
  if (listFieldsOf(fields) !== filteredBy) {
    filteredBy = listFieldsOf(fields);
    search = applyFilters(fields);
  }
  if (search.typed !== typedIn(fields)) search = new Search(typedIn(fields));
  if (searchBox.value.trimStart() !== search.typed) searchBox.value = search.typed;
  byId("list").hidden = byId("filters").hidden = Boolean(chosen);
  byId("trace").hidden = byId("fold-all").hidden = !chosen;
  byId("all-runs").hidden = !chosen || !hasList;
  showCount();
  setMarks(chosen ? [...chosen.mainTexts, ...chosen.otherTexts] : []);
  if (chosen) {
    drawWaterfall();
    showDetails(chosen);
    if (!before && document.activeElement !== searchBox) waterfall.focus();
    return;
  }
  if (drawnBy !== filteredBy) drawList();
  drawnBy = filteredBy;
  if (before) {
    drawRowsUpTo(listed.indexOf(before.trace) + ROWS_AT_ONCE / 2);
    rowOf.get(before.trace)?.querySelector("a").focus();
  }
}

function change(fields, options) {
  setAddress(fields, options);
  render();
}

// A jump is a step for the Back button, and a move by one row is not.
function go(span, { isJump = true } = {}) {
  beforeSearch = null;
  change({ ...placeOf(span), list: !span && runs === 1 && "1" }, { isStep: isJump && span !== chosen });
}

const step = (span) => go(span ?? chosen, { isJump: false });

// The first wanted span from the one at `from` on, going round at the end.
function nextAmong(among, from, direction, isWanted) {
  for (let count = 0; count < among.length; count++) {
    const span = among.at((from + direction * count) % among.length);
    if (isWanted(span)) return span;
  }
  return null;
}

function goToNext(isWanted, direction = 1) {
  const among = spansInReach();
  const from = chosen ? among.indexOf(chosen) + direction : Math.min(direction, 0);
  const next = nextAmong(among, from, direction, isWanted);
  if (next) go(next);
}

function toggle(span) {
  if (!folded.delete(span) && span.hasChildren) folded.add(span);
  step(span);
}

function foldAll() {
  let kept = chosen;
  if (canFoldMore()) {
    foldable(chosen.trace).forEach((span) => folded.add(span));
    while (folded.has(kept.parent)) kept = kept.parent;
  } else {
    chosen.trace.spans.forEach((span) => folded.delete(span));
  }
  step(kept);
}

let beforeSearch = null; // the span that was chosen when the typing began

function onSearch() {
  if (!chosen) return change({ q: searchBox.value });
  beforeSearch ??= chosen;
  const wanted = (search = new Search(searchBox.value.trimStart()));
  const among = chosen.trace.spans;
  const found = nextAmong(among, among.indexOf(beforeSearch), 1, (span) => wanted.findsSpan(span));
  const find = searchBox.value || (address().get("q") && " "); // A space overrides the list's search.
  return change({ ...placeOf(found ?? beforeSearch), find });
}

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
}

function moveInList(rows) {
  drawRowsUpTo(rows === Infinity ? listed.length : rowOf.size);
  const links = [...byId("runs").querySelectorAll("a")];
  links[Math.min(Math.max(links.indexOf(document.activeElement) + rows, 0), links.length - 1)]?.focus();
}

function move(rows) {
  if (!chosen) return moveInList(rows);
  return step(visible[Math.min(Math.max(visible.indexOf(chosen) + rows, 0), visible.length - 1)]);
}

const pageOfRows = () => Math.floor(waterfall.clientHeight / ROW_HEIGHT) || 10;
function nextMatch(event) {
  const isFound = (span) => search.findsSpan(span);
  if (!chosen && listed.length) go(openingSpan(listed[0]));
  else goToNext(isFound, event.shiftKey ? -1 : 1);
}

const KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(pageOfRows()),
  PageUp: () => move(-pageOfRows()),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowLeft: () => chosen && (isOpen(chosen) ? toggle(chosen) : step(chosen.parent)),
  ArrowRight: () => chosen && (folded.has(chosen) ? toggle(chosen) : move(1)),
  Enter: nextMatch,
  Escape: () => hasList && go(null),
  f: () => goToNext(isTrouble),
  F: () => goToNext(isTrouble, -1),
  z: () => chosen && foldAll(),
  t: switchTheme,
  "/": () => searchBox.select(),
};
const SEARCH_KEYS = { Enter: nextMatch, Escape: () => searchBox.blur(), ArrowDown: KEYS.ArrowDown, ArrowUp: KEYS.ArrowUp };

// The browser keeps Enter on what can be pressed, and the arrows where they scroll or choose.
function isBrowsersKey({ key, target, ctrlKey, metaKey, altKey }) {
  const isPressed = key === "Enter" && target.matches("a, button, summary");
  const isScrolled = key.length > 1 && key !== "Escape" && target.closest("#details, select");
  return isPressed || isScrolled || ctrlKey || metaKey || altKey;
}

document.addEventListener("keydown", (event) => {
  const action = (event.target === searchBox ? SEARCH_KEYS : KEYS)[event.key];
  if (action && !isBrowsersKey(event)) {
    event.preventDefault();
    action(event);
  }
});
waterfall.addEventListener("click", (event) => {
  const span = spans[event.target.closest(".row")?.dataset.place];
  if (span) (event.target.matches(".toggle") ? toggle : go)(span);
});
byId("runs").addEventListener("click", (event) => {
  const isSelecting = !getSelection().isCollapsed;
  if (!event.target.closest("a, button") && !isSelecting) event.target.closest("tr").querySelector("a").click();
});
waterfall.addEventListener("scroll", drawRows);
window.addEventListener("resize", () => chosen && drawWaterfall());
window.addEventListener("popstate", () => {
  beforeSearch = null;
  render();
});
searchBox.addEventListener("input", onSearch);
byId("all-runs").addEventListener("click", KEYS.Escape);
byId("next-failure").addEventListener("click", KEYS.f);
byId("next-failure").hidden = !spans.some(isTrouble);
byId("fold-all").addEventListener("click", foldAll);
byId("theme").addEventListener("click", switchTheme);

showTotals();
setUpList();
render();
if (address().has("span") && !spanAt(address())) {
  byId("filtered").append(" The span in the address is not on this page.");
}
