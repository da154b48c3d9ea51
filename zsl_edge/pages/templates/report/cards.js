// The page of cards, and what is written under each picture.

let drawnCards;

function alternativeOf(row) {
  if (labelOf(row) !== predicted(row)) return `was ${inOneLine(predicted(row))}`;
  const other = labels[rows.other[row]];
  return other ? `${rows.label[row] < 0 || data.hasTags ? "near" : "or"} ${other}` : "";
}

function figuresOf(row) {
  if (rows.tags[row]) return rows.tags[row].map(([label, fit]) => `${labels[label]} ${decimal(fit)}`).join(", ");
  return `${data.hasTags ? "fit" : "confidence"} ${decimal(confidenceOf(row))}`;
}

const nameOf = (row) =>
  listed([rows.region[row] && `[${rows.region[row]}]`, row in rows.time && clock(rows.time[row]), rows.name[row]], " ");
const frameLabelOf = (row) => (!checked(row) && showsNothing(row) ? EMPTY : inOneLine(labelOf(row)));

// Such as "7 pictures: 2 (empty), 1 fox", which names those that differ from the card.
function sequenceOf(card) {
  const all = rowsOf(card), others = new Map();
  if (all.length === 1) return "";
  for (const label of all.map(frameLabelOf)) if (label !== frameLabelOf(card)) addTo(others, label, 1);
  const differing = [...others].map(([label, count]) => `${thousands(count)} ${label}`);
  return listed([counted(all.length, "picture"), listed(differing)], ": ");
}

// The lines under a picture, by the class of their element.
const captionOf = (row) => ({
  label: inOneLine(labelOf(row)),
  sequence: sequenceOf(row),
  reason: (labelOf(row) === UNKNOWN && data.reasons[rows.reason[row]]) || "",
  alternative: alternativeOf(row),
  figures: figuresOf(row),
  name: nameOf(row),
  taken: rows.taken[row]?.slice(0, 19).replace("T", " ") ?? "",
});

function markState(target, row) {
  target.classList.toggle("doubtful", isDoubtful(row));
  target.classList.toggle("checked", Boolean(checked(row)));
  target.classList.toggle("changed", ![predicted(row), rows.label[row] < 0 && NONE].includes(labelOf(row)));
}

function newCard(row) {
  const card = Object.assign(copyOf("card"), { id: `row-${row}`, title: printable(pathOf(row)) });
  card.prepend(smallPicture(row));
  card.classList.toggle("stack", rowsOf(row).length > 1);
  card.style.setProperty("--confidence", `${confidenceOf(row) / 10}%`);
  return card;
}

function drawCards() {
  const cards = byId("cards"), onPage = cardsOnPage(), pages = pageOf(Math.max(0, shown.length - 1)) + 1;
  if (!onPage.length || String([isGrouped, onPage]) !== drawnCards) {
    cards.replaceChildren(...(onPage.length ? onPage.map(newCard) : ["No row matches."]));
    drawnCards = String([isGrouped, onPage]);
  }
  onPage.forEach((row, offset) => {
    const card = cards.children[offset], caption = captionOf(row);
    markState(card, row);
    card.classList.toggle("current", row === shown[cursor]);
    card.ariaSelected = card.querySelector("input").checked = ticked.has(row);
    for (const line of card.querySelector("figcaption").children) write(line, caption[line.className]);
  });
  cards.setAttribute("aria-activedescendant", `row-${shown[cursor]}`);
  Object.assign(byId("page"), { value: pageOf(cursor) + 1, max: pages });
  write(byId("pages"), thousands(pages));
  byId("previous").disabled = pageOf(cursor) === 0;
  byId("next").disabled = pageOf(cursor) === pages - 1;
  write(byId("select-all"), ticked.size ? "Untick all" : `Tick all ${thousands(shown.length)}`);
}

// The bar of buttons stays at the top of the window, and must not cover the card.
function revealCursor() {
  byId("cards").style.setProperty("--covered", `${byId("actions").offsetHeight}px`);
  byId("cards").children[cursor % PAGE_SIZE]?.scrollIntoView({ block: "nearest" });
}
