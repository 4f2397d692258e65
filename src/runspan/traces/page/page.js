"use strict";

// Text from a trace reaches the page only as text nodes. Only the rows in view are in the document.

const ROW_HEIGHT = 26;
const SPARE_ROWS = 10;
const SHOWN_LINES = 6;
const DEEPEST_INDENT = 14;
const TROUBLE = ["failed", "abandoned"];

const byId = (id) => document.getElementById(id);
const { spans, lines, summary } = JSON.parse(byId("data").textContent);
const waterfall = byId("waterfall");
const search = byId("search");
const headings = new Map(summary.runs.map((run) => [run.trace_id, run]));
const extents = new Map();
const folded = new Set();
let visible = [];
let matches = null;
let chosen = spans[0];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function linkSpans() {
  const above = [];
  spans.forEach((span, place) => {
    above.length = span.depth;
    span.place = place;
    span.parent = above.at(-1);
    span.hasChildren = spans[place + 1]?.depth > span.depth;
    above.push(span);
    const [first, last] = extents.get(span.trace) ?? [Infinity, 0];
    const end = span.startMs + span.durationMs;
    extents.set(span.trace, [Math.min(first, span.startMs), Math.max(last, end)]);
  });
}

// Figures

function duration(ms, estimated) {
  const mark = estimated ? "~" : "";
  if (estimated && ms < 10) return mark;
  if (ms < 1000) return `${mark}${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${mark}${(ms / 1e3).toFixed(1)} s`;
  if (ms < 7200e3) return `${mark}${(ms / 60e3).toFixed(1)} min`;
  return `${mark}${(ms / 3600e3).toFixed(1)} h`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const short = (count) => (count == null ? "?" : compact.format(count));
const whole = (count) => (count == null ? "?" : count.toLocaleString("en"));
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function tokens(input, output, isPartial) {
  if (input == null && output == null) return "";
  return `${isPartial ? "at least " : ""}${whole(input)} in, ${whole(output)} out`;
}

function cost(dollars, isPartial, isEstimate) {
  if (dollars == null) return "";
  const amount = `$${dollars.toFixed(dollars >= 1 ? 2 : 4)}`;
  return `${isPartial ? "at least " : ""}${amount}${isEstimate ? " estimated" : ""}`;
}

function showTotals() {
  const { model_ns, tools_ns, waiting_ns } = summary.time;
  const split = `model ${duration(model_ns / 1e6)}, tools ${duration(tools_ns / 1e6)}`;
  byId("totals").textContent = joined(
    counted(spans.length, "span"),
    tokens(summary.input_tokens, summary.output_tokens, !summary.usage_complete),
    cost(summary.cost, !summary.cost_complete, summary.cost_estimated),
    model_ns && `${split}, waiting ${duration(waiting_ns / 1e6)}`,
  );
}

// The waterfall

const isTrouble = (span) => TROUBLE.includes(span.outcome);
const mood = (span) => (isTrouble(span) ? "trouble" : span.outcome === "done" ? "" : "stopped");

function bar(span) {
  const [first, last] = extents.get(span.trace);
  const percent = (ms) => `${(100 * ms) / (last - first || 1)}%`;
  const made = element("div", span.estimated ? "bar estimated" : "bar");
  made.style.left = percent(span.startMs - first);
  made.style.width = percent(span.durationMs);
  return element("div", "track", made);
}

function label(span) {
  const arrow = span.hasChildren && (folded.has(span) ? "▸" : "▾");
  const made = element(
    "div",
    "label",
    element("span", "toggle", arrow),
    element("span", "name", span.name),
    mood(span) && element("span", `outcome ${mood(span)}`, span.outcome),
    span.scores && element("span", "star", "★"),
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
    element("div", "number tokens", usage && `${short(usage.input)} / ${short(usage.output)}`),
  );
  made.classList.toggle("chosen", span === chosen);
  made.classList.toggle("top", span.depth === 0 && place > 0);
  made.classList.toggle("dimmed", matches !== null && !matches.has(span));
  made.id = `span-${span.place}`;
  made.dataset.place = span.place;
  made.style.top = `${place * ROW_HEIGHT}px`;
  made.setAttribute("role", "treeitem");
  made.setAttribute("aria-level", span.depth + 1);
  made.setAttribute("aria-selected", span === chosen);
  if (span.hasChildren) made.setAttribute("aria-expanded", !folded.has(span));
  return made;
}

function draw() {
  const first = Math.max(Math.floor(waterfall.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
  const count = Math.ceil(waterfall.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const inView = visible.slice(first, first + count);
  byId("rows").replaceChildren(...inView.map((span, offset) => row(span, first + offset)));
}

function layOut() {
  let hiddenBelow = Infinity;
  visible = spans.filter((span) => {
    if (span.depth > hiddenBelow) return false;
    hiddenBelow = folded.has(span) ? span.depth : Infinity;
    return true;
  });
  byId("rows").style.height = `${visible.length * ROW_HEIGHT}px`;
  byId("fold-all").textContent = folded.size ? "Unfold" : "Fold";
}

function choose(span) {
  chosen = span ?? chosen;
  for (let above = chosen.parent; above; above = above.parent) folded.delete(above);
  layOut();
  const top = visible.indexOf(chosen) * ROW_HEIGHT;
  const lowest = top + ROW_HEIGHT - waterfall.clientHeight;
  waterfall.scrollTop = Math.min(Math.max(waterfall.scrollTop, lowest), top);
  waterfall.setAttribute("aria-activedescendant", `span-${chosen.place}`);
  draw();
  showDetails(chosen);
}

function toggle(span) {
  if (!folded.delete(span) && span.hasChildren) folded.add(span);
  choose(span);
}

function foldAll() {
  const depth = summary.traces > 1 ? 0 : 1;
  let kept = chosen;
  if (folded.size) {
    folded.clear();
  } else {
    spans.filter((span) => span.hasChildren && span.depth >= depth).forEach((s) => folded.add(s));
    while (kept.depth > depth) kept = kept.parent;
  }
  choose(kept);
}

// Search

function chooseNext(isWanted, direction = 1, firstStep = 1) {
  for (let step = firstStep; step <= spans.length; step++) {
    const span = spans.at((chosen.place + direction * step) % spans.length);
    if (isWanted(span)) return choose(span);
  }
  return draw();
}

function findMatches() {
  const wanted = search.value.trim().toLowerCase();
  const has = (text) => text.toLowerCase().includes(wanted);
  const matchingLines = lines.map(([, text]) => has(text));
  const isMatch = (span) =>
    has(`${span.name} ${span.outcome} ${span.error ?? ""} ${span.id}`) ||
    span.asked?.some((number) => matchingLines[number]) ||
    span.answered?.some((number) => matchingLines[number]);
  matches = wanted ? new Set(spans.filter(isMatch)) : null;
  byId("matches").textContent = matches ? `${whole(matches.size)} found` : "";
  chooseNext((span) => matches?.has(span), 1, 0);
}

// The chosen span

function line([speaker, text]) {
  let said = element("div", "said", text);
  if (/^[[{]/.test(text)) {
    said = element("div", "said data", indented(text));
  }
  return element("div", "line", element("div", "speaker", speaker), said);
}

// It keeps the text of each number, which parsing would round.
function indented(json) {
  const keepNumbers = (key, value, { source }) =>
    typeof value === "number" ? JSON.rawJSON(source) : value;
  try {
    return JSON.stringify(JSON.parse(json, keepNumbers), null, 2);
  } catch {
    return json;
  }
}

function section(title, ...children) {
  return children.length ? [element("h3", "", title), ...children] : [];
}

function folder(title, fill) {
  const made = element("details", "", element("summary", "", title));
  made.addEventListener("toggle", () => made.append(...fill()), { once: true });
  return made;
}

function said(title, numbers = []) {
  const spoken = numbers.map((number) => lines[number]).filter(([, text]) => text);
  const earlier = spoken.slice(0, -SHOWN_LINES);
  const older = earlier.length ? [folder(`${earlier.length} earlier`, () => earlier.map(line))] : [];
  return section(title, ...older, ...spoken.slice(-SHOWN_LINES).map(line));
}

function table(pairs) {
  const cells = pairs.flatMap(([key, value]) => [element("dt", "", key), element("dd", "", value)]);
  return element("dl", "", ...cells);
}

function facts(span) {
  const usage = span.usage ?? {};
  const run = span.depth === 0 && headings.get(span.trace);
  const texts = [
    joined(duration(span.durationMs, span.estimated), new Date(span.startMs).toLocaleString()),
    joined(
      tokens(usage.input, usage.output, span.partialTokens),
      usage.cache_read && `${whole(usage.cache_read)} from the cache`,
      cost(usage.cost, span.partialCost, span.estimatedCost),
    ),
    run && joined(run.models.join(", "), run.session && `session ${run.session}`),
  ];
  return texts.filter(Boolean).map((text) => element("p", "facts", text));
}

function scores(span) {
  const given = (span.scores ?? []).map((score) => [
    score.name,
    joined(score.value?.toString(), score.label, score.late && "given later"),
  ]);
  const reasons = (span.explanations ?? []).map((text) => line(["explanation", text]));
  return section("Scores", ...(given.length ? [table(given)] : []), ...reasons);
}

function showDetails(span) {
  const [askedTitle, answeredTitle] =
    span.kind === "tool" ? ["Arguments", "Result"] : ["Input", "Output"];
  const error = span.error && element("div", "line error", element("div", "said", span.error));
  const events = (span.events ?? []).map(([name, fields]) =>
    folder(name, () => [table(Object.entries(fields))]),
  );
  const ids = [["trace id", span.trace], ["span id", span.id]];
  const hint = "No content. Use --content and --tool-content for a session file.";
  byId("details").replaceChildren(
    element("h2", "", `${span.name} `, element("span", `outcome ${mood(span)}`, span.outcome)),
    ...facts(span),
    ...section("Error", ...(error ? [error] : [])),
    ...scores(span),
    ...said(askedTitle, span.asked),
    ...said(answeredTitle, span.answered),
    ...(lines.length ? [] : section("Conversation", element("p", "facts", hint))),
    ...section("Events", ...events),
    folder("Attributes", () => [table([...Object.entries(span.attributes ?? {}), ...ids])]),
  );
  byId("details").scrollTop = 0;
}

// Keys and clicks

function switchTheme() {
  const root = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
}

const move = (rows) => {
  const place = visible.indexOf(chosen) + rows;
  choose(visible[Math.min(Math.max(place, 0), visible.length - 1)]);
};
const pageOfRows = () => Math.floor(waterfall.clientHeight / ROW_HEIGHT);
const nextMatch = (event) => chooseNext((span) => matches?.has(span), event.shiftKey ? -1 : 1);
const isOpen = (span) => span.hasChildren && !folded.has(span);

const KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(pageOfRows()),
  PageUp: () => move(-pageOfRows()),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowLeft: () => (isOpen(chosen) ? toggle(chosen) : choose(chosen.parent)),
  ArrowRight: () => (folded.has(chosen) ? toggle(chosen) : move(1)),
  Enter: nextMatch,
  f: () => chooseNext(isTrouble),
  F: () => chooseNext(isTrouble, -1),
  z: foldAll,
  t: switchTheme,
  "/": () => search.select(),
};
const SEARCH_KEYS = { Enter: nextMatch, Escape: () => waterfall.focus() };

document.addEventListener("keydown", (event) => {
  const isOwnKey = event.key.length > 1 && event.target.closest("button, #details");
  const action = (event.target === search ? SEARCH_KEYS : KEYS)[event.key];
  if (action && !isOwnKey && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    action(event);
  }
});
waterfall.addEventListener("click", (event) => {
  const span = spans[event.target.closest(".row")?.dataset.place];
  if (span) (event.target.matches(".toggle") ? toggle : choose)(span);
});
waterfall.addEventListener("scroll", draw);
window.addEventListener("resize", draw);
search.addEventListener("input", findMatches);
byId("next-failure").addEventListener("click", KEYS.f);
byId("next-failure").disabled = !spans.some(isTrouble);
byId("fold-all").addEventListener("click", foldAll);
byId("theme").addEventListener("click", switchTheme);

linkSpans();
showTotals();
choose(chosen);
waterfall.focus();
