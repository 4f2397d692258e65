// Keys, clicks and the address.

const searchBox = byId("search");
const firstSpan = () => (hasList ? null : traces[0].spans[traces[0].opensOn]);

function showTotals() {
  const { model_ns, tools_ns, waiting_ns } = summary.time;
  const split = `model ${duration(model_ns / 1e6)}, tools ${duration(tools_ns / 1e6)}`;
  byId("totals").textContent = joined(
    runs > 1 && counted(runs, "run"),
    counted(summary.spans, "span"),
    tokens(summary.input_tokens, summary.output_tokens, !summary.usage_complete),
    cost(summary.cost, { partialCost: !summary.cost_complete, estimatedCost: summary.cost_estimated }),
    model_ns && `${split}, waiting ${duration(waiting_ns / 1e6)}`,
  );
  const part = `It shows ${whole(spans.length)} of ${counted(summary.spans, "span")}, and the totals are of all.`;
  byId("filtered").textContent = filters.length
    ? `This page is filtered by ${filters.join(" and ")}. ${spans.length < summary.spans ? part : ""}`
    : "";
}

function showCount() {
  const isFiltered = search.pattern || byId("which").selectedIndex > 0;
  const ofRuns = isFiltered ? `${whole(rowOf.size)} of ${whole(traces.length)}` : "";
  const ofSpans = search.pattern ? `${whole(search.spans.size)} found` : "";
  byId("matches").textContent = chosen ? ofSpans : ofRuns;
}

// Shows a span, or with none the list.
function show(span) {
  const before = chosen;
  chosen = span ?? firstSpan();
  byId("list").hidden = byId("which").hidden = Boolean(chosen);
  byId("trace").hidden = byId("fold-all").hidden = !chosen;
  byId("all-runs").hidden = !chosen || !hasList;
  showCount();
  if (chosen) {
    drawWaterfall();
    showDetails(chosen);
    if (!before && document.activeElement !== searchBox) waterfall.focus();
  } else if (before) {
    rowOf.get(before.trace)?.querySelector("a").focus();
  }
}

// A jump is a step for the Back button, and a move by one row is not.
function go(span, { isJump = true } = {}) {
  const isNew = span !== chosen;
  show(span);
  try {
    history[isJump && isNew ? "pushState" : "replaceState"](null, "", span ? addressOf(span) : "#");
  } catch {
    // A browser limits how often the address may change, which a key that is held down reaches.
  }
}

const step = (span) => go(span ?? chosen, { isJump: false });

function goToNext(isWanted, direction = 1, { firstStep = 1, isJump = true } = {}) {
  const from = chosen?.place ?? -1;
  for (let count = firstStep; count <= spans.length; count++) {
    const span = spans.at((from + direction * count) % spans.length);
    if (isWanted(span)) return go(span, { isJump });
  }
  return show(chosen);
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

function onSearch() {
  searchFor(searchBox.value);
  if (hasList) drawList();
  if (!chosen) return showCount();
  const isHere = (span) => span.trace === chosen.trace && search.spans.has(span);
  return goToNext(isHere, 1, { firstStep: 0, isJump: false });
}

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
}

function moveInList(rows) {
  const links = [...byId("runs").querySelectorAll("a")];
  links[Math.min(Math.max(links.indexOf(document.activeElement) + rows, 0), links.length - 1)]?.focus();
}

function move(rows) {
  if (!chosen) return moveInList(rows);
  return step(visible[Math.min(Math.max(visible.indexOf(chosen) + rows, 0), visible.length - 1)]);
}

const pageOfRows = () => Math.floor(waterfall.clientHeight / ROW_HEIGHT) || 10;
const nextMatch = (event) => goToNext((span) => search.spans.has(span), event.shiftKey ? -1 : 1);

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
  const isScrolled = key.length > 1 && key !== "Escape" && target.matches("#details, select");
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
  if (!event.target.closest("a") && !isSelecting) event.target.closest("tr").querySelector("a").click();
});
waterfall.addEventListener("scroll", drawRows);
window.addEventListener("resize", () => chosen && drawWaterfall());
window.addEventListener("popstate", () => show(spanAt(location.hash)));
searchBox.addEventListener("input", onSearch);
byId("which").addEventListener("change", onSearch);
byId("all-runs").addEventListener("click", KEYS.Escape);
byId("next-failure").addEventListener("click", KEYS.f);
byId("next-failure").hidden = !spans.some(isTrouble);
byId("fold-all").addEventListener("click", foldAll);
byId("theme").addEventListener("click", switchTheme);

showTotals();
if (hasList) setUpList();
const onlyRun = runs === 1 ? traces.find((trace) => trace.isRun) : null;
show(spanAt(location.hash) ?? onlyRun?.spans[onlyRun.opensOn]);
if (location.hash.length > 1 && !spanAt(location.hash)) {
  byId("filtered").append(" The span in the address is not on this page.");
}
