// Finds and marks what a reader can see. An id is found only by its start, and not by chance.

const LEAST_OF_AN_ID = 6;
const MOST_MARKS = 500;
const ID = /^[0-9a-f]{16,}$/;

const search = { pattern: null, wanted: "", hits: [], spans: new Set() };
let displayedTexts = null;

function isFound(text) {
  if (!search.pattern) return false;
  if (ID.test(text)) return search.wanted.length >= LEAST_OF_AN_ID && text.startsWith(search.wanted);
  return search.pattern.test(text);
}

const hasHit = (numbers = []) => numbers.some((number) => search.hits[number]);
const ofScores = (scores = []) => scores.flatMap((s) => [s.text, s.origin, s.explanation]);

function isSpanFound(span) {
  const isFirst = span === span.trace.spans[0];
  return (
    hasHit([span.name, span.outcome, span.reason]) ||
    [span.labels, span.asked, span.answered, span.absences, span.attributes].some(hasHit) ||
    hasHit(ofScores(span.scores)) ||
    span.events?.some(hasHit) ||
    isFound(span.id) ||
    (isFirst && (isFound(span.trace.id) || hasHit(span.trace.about))) ||
    (search.hasFigure && factsOf(span).some(isFound))
  );
}

function isTraceFound(trace) {
  return (
    hasHit([trace.question, ...trace.labels, ...ofScores(trace.scores)]) ||
    trace.spans.some((span) => search.spans.has(span))
  );
}

function searchFor(typed) {
  search.wanted = typed.trim().toLowerCase();
  search.hasFigure = /\d/.test(search.wanted);
  const words = search.wanted.split(/\s+/).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  search.pattern = search.wanted ? new RegExp(`(${words.join("\\s+")})`, "i") : null;
  displayedTexts ??= texts.map(displayed);
  search.hits = displayedTexts.map(isFound);
  search.spans = new Set(search.pattern ? spans.filter(isSpanFound) : []);
}

function marked(text) {
  if (!isFound(text)) return text;
  const pieces = text.split(search.pattern);
  const made = new DocumentFragment();
  pieces.slice(0, 2 * MOST_MARKS).forEach((piece, place) => {
    made.append(place % 2 ? element("mark", "", piece) : piece);
  });
  made.append(pieces.slice(2 * MOST_MARKS).join(""));
  return made;
}
