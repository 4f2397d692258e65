// All that is known of the chosen span.

const SHOWN_LINES = 6;
const SPEAKS_CODE = /^(calls |tool result$)/;

function factsOf(span) {
  const usage = span.usage ?? {};
  span.facts ??= [
    joined(duration(span.durationMs, span.estimated), calendar.format(span.startMs)),
    joined(
      tokens(usage.input, usage.output, span.partialTokens),
      usage.cache_read && `${whole(usage.cache_read)} from the cache`,
      cost(usage.cost, span),
    ),
  ].filter(Boolean);
  return span.facts;
}

function section(title, children) {
  return children.length ? [element("h3", "", title), ...children] : [];
}

// It is filled when it is opened, and starts open if the search has found something in it.
function folder(title, isOpen, fill) {
  const made = element("details", "", element("summary", "", marked(title)));
  made.open = isOpen;
  if (isOpen) fill().forEach((child) => made.append(child));
  else made.addEventListener("toggle", () => fill().forEach((child) => made.append(child)), { once: true });
  return made;
}

function conversation(numbers, isCode) {
  const draw = ([speaker, text]) =>
    line(texts[speaker], texts[text], { isCode: isCode || SPEAKS_CODE.test(texts[speaker]), mark: marked });
  const spoken = inPairs(numbers).filter(([, text]) => text);
  const earlier = spoken.slice(0, -SHOWN_LINES);
  const older = folder(`${earlier.length} earlier`, earlier.some(hasHit), () => earlier.map(draw));
  return [...(earlier.length ? [older] : []), ...spoken.slice(-SHOWN_LINES).map(draw)];
}

function table(pairs) {
  const made = element("dl", "");
  for (const [key, value] of pairs) {
    made.append(element("dt", "", marked(key)), element("dd", "", marked(displayed(value))));
  }
  return made;
}

const tableOf = (numbers) => table(inPairs(numbers).map((pair) => pair.map((n) => texts[n])));
const remark = (text) => element("p", "faint", marked(text));

function scoreDetails(score) {
  const given = element("p", "", scoreChip(score), element("span", "faint", marked(texts[score.origin])));
  return score.explanation ? [given, line("explanation", texts[score.explanation], { mark: marked })] : [given];
}

function showDetails(span) {
  const isTool = span.kind === "tool";
  const isFirst = span === span.trace.spans[0];
  const hasScoresBeneath = isTop(span) && span.trace.spans.some((s) => s !== span && s.scores);
  const reason = span.reason && line(texts[span.outcome], texts[span.reason], { mark: marked });
  if (isTrouble(span) && reason) reason.classList.add("error");
  const events = (span.events ?? []).map(([name, ...fields]) =>
    folder(texts[name], hasHit(fields), () => [tableOf(fields)]),
  );
  const details = byId("details");
  details.replaceChildren(
    element("h2", "", marked(texts[span.name]), " ", outcome(span)),
    ...factsOf(span).map(remark),
    ...(isFirst ? span.trace.about.map((number) => remark(texts[number])) : []),
    element("p", "", ...(span.labels ?? []).map((number) => chip(number))),
    ...section("Reason", reason ? [reason] : []),
    ...section("Scores", (span.scores ?? []).flatMap(scoreDetails)),
    ...section("Scores in the whole run", hasScoresBeneath ? span.trace.scores.map(scoreChip) : []),
    ...section(isTool ? "Arguments" : "Input", conversation(span.asked, isTool)),
    ...section(isTool ? "Result" : "Output", conversation(span.answered, isTool)),
    ...section("Missing content", (span.absences ?? []).map((number) => remark(texts[number]))),
    ...section("Events", events),
    ...section("Ids", [table([["trace", span.trace.id], ["span", span.id]])]),
  );
  const isOnlyHit = hasHit(span.attributes) && !details.querySelector("mark");
  details.append(folder("Attributes", isOnlyHit, () => [tableOf(span.attributes)]));
  details.scrollTop = 0;
  details.querySelector("mark")?.scrollIntoView({ block: "center" });
}
