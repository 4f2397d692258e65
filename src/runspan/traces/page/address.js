// A page keeps its state in its address, after the "#", so a reload or a link gives the same view.
const address = () => new URLSearchParams(location.hash.slice(1));

// Changes some fields, where an empty value removes one. `isStep` lets Back undo the change.
function setAddress(changes, { isStep = false } = {}) {
  const fields = address();
  for (const [name, value] of Object.entries(changes)) {
    if (value) fields.set(name, value);
    else fields.delete(name);
  }
  if (fields.toString() === address().toString()) return;
  history[isStep ? "pushState" : "replaceState"](null, "", `#${fields}`);
}

// A text matches a search if it has all of its words, in any order.
const wordsOf = (search) => search.toLowerCase().split(/\s+/).filter(Boolean);
const hasAll = (lowerText, words) => words.every((word) => lowerText.includes(word));
