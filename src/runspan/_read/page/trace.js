// The data, as `data.py` wrote it. A number where a text belongs is its place in `texts`.

const { traces, texts, summary, runs, filters, isPriced, sampleNote } = JSON.parse(byId("data").textContent);
const spans = traces.flatMap((trace) => trace.spans);
const hasList = traces.length > 1;

for (const trace of traces) {
  const above = [];
  trace.firstMs = Infinity;
  trace.lastMs = 0;
  trace.spans.forEach((span, place) => {
    above.length = span.depth;
    span.trace = trace;
    span.parent = above.at(-1);
    span.hasChildren = trace.spans[place + 1]?.depth > span.depth;
    above.push(span);
    trace.firstMs = Math.min(trace.firstMs, span.startMs);
    trace.lastMs = Math.max(trace.lastMs, span.startMs + span.durationMs);
  });
}
spans.forEach((span, place) => (span.place = place));

const isTop = (span) => span === span.trace.spans[span.trace.top];
const isTrouble = (step) => ["failed", "abandoned"].includes(texts[step.outcome]);
const isLow = (score) => score.level !== null && score.level < 0.5;

function mood(step) {
  if (isTrouble(step)) return "trouble";
  return texts[step.outcome] === "done" ? "" : "stopped";
}

const outcome = (step) => element("span", `outcome ${mood(step)}`, marked(texts[step.outcome]));
const chip = (number, look = "") => element("span", `chip ${look}`, marked(texts[number]));
const scoreChip = (score) => chip(score.text, isLow(score) ? "low" : score.level ? "high" : "");

function inPairs(numbers = []) {
  return numbers.flatMap((number, place) => (place % 2 ? [] : [[number, numbers[place + 1]]]));
}

// Two traces may each have a span with one id. The first needs no trace in its address.
const firstWithId = new Map(spans.toReversed().map((span) => [span.id, span]));

// The fields of the address that name a span, or with none the list.
function placeOf(span) {
  if (!span) return { span: "", trace: "", find: "" };
  return { span: span.id, trace: firstWithId.get(span.id) === span ? "" : span.trace.id };
}

function spanAt(fields) {
  const id = fields.get("span")?.toLowerCase().padStart(16, "0");
  const trace = traces.find((each) => each.id === fields.get("trace")?.toLowerCase());
  return trace?.spans.find((span) => span.id === id) ?? firstWithId.get(id);
}
