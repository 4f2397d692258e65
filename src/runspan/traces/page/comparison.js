// A case's texts get their boxes when it is first opened.

function fill(opened) {
  for (const text of opened.querySelectorAll(".text")) {
    text.replaceWith(line(text.dataset.speaker, text.textContent, { isCode: "code" in text.dataset }));
  }
}

document.querySelectorAll(".case[open]").forEach(fill);
document.addEventListener("toggle", (event) => fill(event.target), true);
