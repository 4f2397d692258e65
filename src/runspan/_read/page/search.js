// Finds and marks what a reader can see. An id is found only by its start, and not by chance.
const LEAST_OF_AN_ID = 6;
const MOST_MARKS = 500;
const MOST_WORDS = 30;
const ID = /^[0-9a-f]{16,}$/;

const searchable = texts.map((text) => displayed(text).toLowerCase());
const isId = searchable.map((text) => ID.test(text));
const escaped = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const ofScores = (scores = []) => scores.flatMap((s) => [s.text, s.origin, s.explanation]).filter(Boolean);

// A span's words may be found in any order in its `mainTexts`. The `otherTexts`, which are full of
// figures that would match by chance, must have all that was typed as one phrase.
for (const span of spans) {
  const { name, outcome, reason = 0, labels = [], asked = [], answered = [] } = span;
  span.mainTexts = [name, outcome, reason, ...labels, ...asked, ...answered, ...ofScores(span.scores)];
  span.otherTexts = [span.absences ?? [], span.attributes ?? [], ...(span.events ?? [])].flat();
  if (span === span.trace.spans[0]) span.otherTexts.push(...span.trace.about);
}

class Search {
  constructor(typed) {
    this.typed = typed;
    this.words = wordsOf(typed).slice(0, MOST_WORDS);
    this.isEmpty = !this.words.length;
    this.phrase = new RegExp(`(${this.words.map(escaped).join("\\s+")})`, "i");
    this.anyWord = new RegExp(`(${this.words.map(escaped).join("|")})`, "i");
    this.allWords = 2 ** this.words.length - 1;
    this.known = new Int32Array(texts.length).fill(-1);
  }

  // One bit for each word that the text with this number has.
  wordsIn(number) {
    if (this.known[number] < 0) {
      const has = (word) => (isId[number] ? this.startsId(word, searchable[number]) : searchable[number].includes(word));
      this.known[number] = this.words.reduce((bits, word, place) => bits | (has(word) << place), 0);
    }
    return this.known[number];
  }

  startsId(word, id) {
    return word.length >= LEAST_OF_AN_ID && id.startsWith(word);
  }

  wordsAmong(numbers, bits = 0) {
    for (let place = 0; place < numbers.length && bits !== this.allWords; place++) bits |= this.wordsIn(numbers[place]);
    return bits;
  }

  hasPhrase(numbers = []) {
    const has = (number) => this.wordsIn(number) === this.allWords && this.phrase.test(searchable[number]);
    return !this.isEmpty && numbers.some(has);
  }

  names(id) {
    return this.words.length === 1 && this.startsId(this.words[0], id);
  }

  findsSpan(span) {
    if (this.isEmpty) return false;
    return (
      this.wordsAmong(span.mainTexts) === this.allWords ||
      this.hasPhrase(span.otherTexts) ||
      this.names(span.id) ||
      (span === span.trace.spans[0] && this.names(span.trace.id)) ||
      (span.trace === chosen?.trace && /\d/.test(this.typed) && factsOf(span).some((fact) => this.phrase.test(fact)))
    );
  }

  findsTrace(trace) {
    if (this.isEmpty) return true;
    const own = [trace.question, trace.outcome, trace.session, trace.user, ...trace.labels, ...ofScores(trace.scores)];
    const bits = trace.spans.reduce((found, span) => this.wordsAmong(span.mainTexts, found), this.wordsAmong(own));
    const isInSpan = (span) => this.hasPhrase(span.otherTexts) || this.names(span.id);
    return bits === this.allWords || this.names(trace.id) || trace.spans.some(isInSpan);
  }
}

let search = new Search("");
let marks = null; // the pattern to mark: the phrase where it is to be found, or else each word

function setMarks(numbers) {
  const isPhrase = search.hasPhrase(numbers) || search.words.length === 1;
  marks = search.isEmpty ? null : isPhrase ? search.phrase : search.anyWord;
}

function isMarked(text) {
  if (!marks) return false;
  return ID.test(text) ? search.words.some((word) => search.startsId(word, text)) : marks.test(text);
}

const hasHit = (numbers = []) => numbers.some((number) => isMarked(searchable[number]));

function marked(text) {
  if (!isMarked(text)) return text;
  const pieces = text.split(marks);
  const made = new DocumentFragment();
  pieces.slice(0, 2 * MOST_MARKS).forEach((piece, place) => {
    made.append(place % 2 ? element("mark", "", piece) : piece);
  });
  made.append(pieces.slice(2 * MOST_MARKS).join(""));
  return made;
}
