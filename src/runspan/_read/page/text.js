// Puts text on a page. Text from a trace reaches it only as text nodes.

const LONG_LINES = 14;
const LONG_CHARS = 1500;
const ESCAPES = { n: "\n", t: "\t", r: "", '"': '"', "\\": "\\", "/": "/" };

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

function button(title, onClick) {
  const made = element("button", "", title);
  made.addEventListener("click", () => onClick(made));
  return made;
}

// The JSON on a page has been indented, and nothing else starts so.
const isJson = (text) => /^[[{]\n {2}/.test(text);

// The strings in JSON get their real line breaks and letters.
function displayed(text) {
  if (!isJson(text)) return text;
  return text.replace(/\\(?:u([0-9a-fA-F]{4})|(.))/g, (escape, code, letter) =>
    code ? String.fromCharCode(parseInt(code, 16)) : (ESCAPES[letter] ?? escape),
  );
}

async function copy(text, said, pressed) {
  try {
    await navigator.clipboard.writeText(text);
    pressed.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(said);
    pressed.textContent = "Selected";
  }
}

// A box with one message or value. `mark` turns a piece of its text into nodes.
function line(speaker, text, { isCode = false, mark = (piece) => piece } = {}) {
  const shown = displayed(text);
  // Between the fences of Markdown, every second piece is code.
  const pieces = isCode || isJson(text) ? ["", shown] : shown.split(/(```[^]*?```)/);
  const said = element("div", "said");
  pieces.forEach((piece, place) => said.append(element(place % 2 ? "code" : "span", "", mark(piece))));
  const copier = button("Copy", (pressed) => copy(text, said, pressed));
  const made = element("div", "line", element("div", "speaker", element("span", "", mark(speaker)), copier), said);
  const count = shown.split("\n").length;
  if ((count > LONG_LINES || shown.length > LONG_CHARS) && !said.querySelector("mark")) {
    const size = count > LONG_LINES ? `${count} lines` : `${shown.length} characters`;
    const flip = (pressed) => {
      pressed.textContent = said.classList.toggle("clipped") ? `Show all ${size}` : "Show less";
    };
    made.append(button("", flip));
    flip(made.lastChild);
  }
  return made;
}
