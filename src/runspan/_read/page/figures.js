// Figures as people read them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const grouped = new Intl.NumberFormat("en");
const twoFigures = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const calendar = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" }); // ISO's order

const short = (count) => (count == null ? "?" : compact.format(count));
const whole = (count) => (count == null ? "?" : grouped.format(count));
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function duration(ms, estimated) {
  const mark = estimated ? "~" : "";
  if (estimated && ms < 10) return mark;
  if (ms < 1000) return `${mark}${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 120e3) return `${mark}${(ms / 1e3).toFixed(1)} s`;
  if (ms < 7200e3) return `${mark}${(ms / 60e3).toFixed(1)} min`;
  return `${mark}${(ms / 3600e3).toFixed(1)} h`;
}

function tokens(input, output, isPartial) {
  if (input == null && output == null) return "";
  return `${isPartial ? "at least " : ""}${whole(input)} in, ${whole(output)} out`;
}

// A small cost keeps two figures, and so never reads as nothing.
function dollars(amount) {
  if (amount > 0 && amount < 0.001) return `$${twoFigures.format(amount)}`;
  return `$${amount.toFixed(amount >= 1 ? 2 : 4)}`;
}

function cost(amount, { partialCost, estimatedCost }) {
  if (amount == null) return "";
  return `${partialCost ? "at least " : ""}${dollars(amount)}${estimatedCost ? " estimated" : ""}`;
}

function shortCost(amount, { partialCost, estimatedCost }) {
  return amount == null ? "" : `${estimatedCost ? "~" : ""}${dollars(amount)}${partialCost ? "+" : ""}`;
}
