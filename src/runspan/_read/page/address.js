// A page keeps its state in its address, after the "#", so a reload or a link gives the same view.
// A browser limits how often that may change, which a key that is held down reaches.
let unwritten = null;
const address = () => new URLSearchParams(unwritten ?? location.hash.slice(1));
addEventListener("popstate", () => (unwritten = null));

// Changes some fields, where an empty value removes one. `isStep` lets Back undo the change.
function setAddress(changes, { isStep = false } = {}) {
  const fields = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) fields.set(name, value);
    else fields.delete(name);
  }
  if (!unwritten && fields.toString() === address().toString()) return;
  unwritten = fields;
  try {
    history[isStep ? "pushState" : "replaceState"](null, "", `#${fields}`);
    if (location.hash.slice(1) === fields.toString()) unwritten = null;
  } catch {
    // The next change tries again.
  }
}

// A text matches a search if it has all of its words, in any order.
const wordsOf = (search) => search.toLowerCase().split(/\s+/).filter(Boolean);
const hasAll = (lowerText, words) => words.every((word) => lowerText.includes(word));
