// One trace's spans as a tree on a time axis. Only the rows in view are in the document.

const ROW_HEIGHT = 26;
const SPARE_ROWS = 10;
const DEEPEST_INDENT = 14;
const NAME_END = 10;
const TICK_WIDTH = 44;
const TICK_UNITS = [[3600e3, "h"], [60e3, "min"], [1e3, "s"], [1, "ms"], [1e-3, "µs"]];

const waterfall = byId("waterfall");
const folded = new Set();
let visible = [];
let chosen = null; // With none, the list is shown.

const share = (trace, ms) => `${(100 * ms) / (trace.lastMs - trace.firstMs || 1)}%`;
const isOpen = (span) => span.hasChildren && !folded.has(span);

function drawAxis(trace) {
  const axis = byId("axis");
  const totalMs = trace.lastMs - trace.firstMs;
  const leastMs = Math.max(totalMs * Math.min(TICK_WIDTH / axis.clientWidth, 1), 1e-3);
  const [unitMs, unit] = TICK_UNITS.find(([size]) => leastMs >= size / 2);
  const power = 10 ** Math.max(Math.floor(Math.log10(leastMs / unitMs)), 0);
  const step = power * [1, 2, 5, 10].find((times) => times * power * unitMs >= leastMs);
  axis.replaceChildren();
  for (let at = 0; at === 0 || at * unitMs + 0.7 * leastMs < totalMs; at += step) {
    axis.append(element("span", "", at ? `${at} ${unit}` : "0"));
    axis.lastChild.style.left = share(trace, at * unitMs);
  }
  const last = axis.lastChild;
  if (last !== axis.firstChild && last.offsetLeft + last.offsetWidth > axis.clientWidth) last.remove();
  if (axis.children.length === 1) axis.append(element("span", "total", duration(totalMs)));
}

function bar(span) {
  const made = element("div", span.estimated ? "bar estimated" : "bar");
  made.style.left = share(span.trace, span.startMs - span.trace.firstMs);
  made.style.width = share(span.trace, span.durationMs);
  return element("div", "track", made);
}

// A row has room for one sign, so a low score goes before the others.
function scoreMark(scores) {
  if (!scores.length) return null;
  const made = scores.some(isLow) ? element("span", "chip low") : element("span", "star", "★");
  made.title = scores.map((score) => texts[score.text]).join("\n");
  return made;
}

// A name that has no room loses its operation first and then its middle, since its end tells more.
function nameOf(span) {
  const [, operation = "", rest] = texts[span.name].match(/^(\S+ )?([^]*)$/);
  const cut = rest.length > 2 * NAME_END ? rest.length - NAME_END : rest.length;
  const parts = { operation, start: rest.slice(0, cut), end: rest.slice(cut) };
  const shown = Object.entries(parts).filter(([, text]) => text);
  const made = element("span", "name", ...shown.map(([part, text]) => element("span", part, marked(text))));
  made.title = texts[span.name];
  return made;
}

function label(span) {
  const made = element(
    "div",
    "label",
    element("span", "toggle", span.hasChildren && (folded.has(span) ? "▸" : "▾")),
    nameOf(span),
    mood(span) && outcome(span),
    scoreMark(isTop(span) ? span.trace.scores : (span.scores ?? [])),
  );
  made.style.paddingLeft = `${6 + 14 * Math.min(span.depth, DEEPEST_INDENT)}px`;
  return made;
}

function row(span, place) {
  const usage = span.usage;
  const made = element(
    "div",
    `row ${span.kind ?? ""} ${mood(span)}`,
    label(span),
    bar(span),
    element("div", "number", duration(span.durationMs, span.estimated)),
    element("div", "number wide", usage && `${short(usage.input)} / ${short(usage.output)}`),
    element("div", "number wide", usage && (shortCost(usage.cost, span) || "unknown")),
  );
  made.classList.toggle("chosen", span === chosen);
  made.classList.toggle("found", search.findsSpan(span));
  made.id = `row-${span.place}`;
  made.dataset.place = span.place;
  made.style.top = `${place * ROW_HEIGHT}px`;
  made.setAttribute("role", "treeitem");
  made.setAttribute("aria-level", span.depth + 1);
  made.setAttribute("aria-selected", span === chosen);
  if (span.hasChildren) made.setAttribute("aria-expanded", !folded.has(span));
  return made;
}

function drawRows() {
  const first = Math.max(Math.floor(waterfall.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
  const count = Math.ceil(waterfall.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const inView = visible.slice(first, first + count);
  byId("rows").replaceChildren(...inView.map((span, offset) => row(span, first + offset)));
}

// What "fold all" folds. The top stays open, unless nothing else can be folded.
function foldable(trace) {
  const parents = trace.spans.filter((span) => span.hasChildren);
  const inner = parents.filter((span) => span.depth > 0);
  return inner.length ? inner : parents;
}

const canFoldMore = () => foldable(chosen.trace).some((span) => isOpen(span) && !folded.has(span.parent));

function drawWaterfall() {
  for (let above = chosen.parent; above; above = above.parent) folded.delete(above);
  let hiddenBelow = Infinity;
  visible = chosen.trace.spans.filter((span) => {
    if (span.depth > hiddenBelow) return false;
    hiddenBelow = folded.has(span) ? span.depth : Infinity;
    return true;
  });
  byId("rows").style.height = `${visible.length * ROW_HEIGHT}px`;
  byId("fold-all").textContent = canFoldMore() ? "Fold" : "Unfold";
  const top = visible.indexOf(chosen) * ROW_HEIGHT;
  const lowest = top + ROW_HEIGHT - waterfall.clientHeight;
  waterfall.scrollTop = Math.min(Math.max(waterfall.scrollTop, lowest), top);
  waterfall.setAttribute("aria-activedescendant", `row-${chosen.place}`);
  drawAxis(chosen.trace);
  drawRows();
}
