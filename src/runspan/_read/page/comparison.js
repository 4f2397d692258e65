// Filters the list of cases, and opens the one that the address names.
const cases = [...document.querySelectorAll(".case")];
const searchable = new Map(cases.map((each) => [each, each.textContent.toLowerCase()]));

// A case's texts get their boxes when it is first opened.
function fill(opened) {
  for (const text of opened.querySelectorAll(".text")) {
    text.replaceWith(line(text.dataset.speaker, text.textContent, { isCode: "code" in text.dataset }));
  }
}

function filter() {
  const fields = address();
  const words = wordsOf(fields.get("q") ?? "");
  const standing = fields.get("only") ?? "";
  byId("search").value = fields.get("q") ?? "";
  byId("only").value = standing;
  for (const each of cases) {
    each.hidden = !hasAll(searchable.get(each), words) || (standing !== "" && each.dataset.standing !== standing);
  }
  byId("nothing").hidden = cases.some((each) => !each.hidden);
}

function follow() {
  filter();
  const named = cases.find((each) => each.id === address().get("case"));
  if (!named) return;
  named.open = true;
  named.scrollIntoView();
}

for (const [id, field] of [["search", "q"], ["only", "only"]]) {
  byId(id).addEventListener("input", (event) => {
    setAddress({ [field]: event.target.value });
    filter();
  });
}

document.addEventListener("toggle", ({ target }) => {
  if (!target.matches(".case")) return;
  fill(target);
  if (target.open || address().get("case") === target.id) setAddress({ case: target.open && target.id });
}, true);
addEventListener("hashchange", follow);
follow();
