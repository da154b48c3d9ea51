// Which cards are shown, which one is current, and which are ticked.

const PAGE_SIZE = 60;
let shown = []; // it changes only with the filter, so that a corrected card stays where it is
let cursor = 0, ticked = new Set();
let range; // while Shift is used: where the range began, and what was ticked before

const pageOf = (place) => Math.floor(place / PAGE_SIZE);
const cardsOnPage = () => shown.slice(pageOf(cursor) * PAGE_SIZE, (pageOf(cursor) + 1) * PAGE_SIZE);
const isEnlarged = () => byId("large").open;
// The cards that a label goes to. An enlarged picture hides all others, ticked or not.
const targets = () => (ticked.size && !isEnlarged() ? [...ticked] : shown.slice(cursor, cursor + 1));

const ORDERS = {
  useful: () => data.order,
  doubtful: () => [...data.order].sort((one, other) => rows.doubt[other] - rows.doubt[one]),
  sure: () => ORDERS.doubtful().reverse(),
  run: () => allRows,
  taken: () => {
    const moments = allRows.map((row) => Date.parse(rows.taken[row]) || Number.MAX_SAFE_INTEGER);
    return [...allRows].sort((one, other) => moments[one] - moments[other]);
  },
};
const FILTERS = {
  all: { name: "All", passes: () => true },
  doubtful: { name: "Doubtful", passes: isDoubtful },
  unchecked: { name: "Not yet checked", passes: (card) => !subjectsOf(card).every(checked) },
  checked: { name: "Checked", passes: (card) => rowsOf(card).some(checked) },
  unsaved: { name: "Unsaved", passes: (card) => rowsOf(card).some(isUnsaved) },
};
const filterFor = (label) => `label ${label}`;
const labelIn = (filter) => filter.slice(filterFor("").length);

function showOnly(filter, order, text) {
  const passes = FILTERS[filter]?.passes ?? ((card) => labelsOfCard(card).has(labelIn(filter)));
  const hasText = (row) => `${pathOf(row)} [${rows.region[row] ?? ""}]`.toLowerCase().includes(text.toLowerCase());
  shown = ORDERS[order]().filter((row) => isCard(row) && passes(row) && (!text || rowsOf(row).some(hasText)));
  cursor = 0;
  tick([]);
}

function tick(cards) {
  ticked = new Set(cards);
  range = undefined;
}

const nearestPlace = (place) => Math.max(0, Math.min(place, shown.length - 1));

function moveTo(place) {
  cursor = nearestPlace(place);
  range = undefined;
}

function tickUpTo(place) {
  range ??= { start: cursor, before: ticked };
  cursor = nearestPlace(place);
  const [first, last] = [range.start, cursor].sort((one, other) => one - other);
  ticked = new Set([...range.before, ...shown.slice(first, last + 1)]);
}

function toggleTick(place) {
  if (place < shown.length && !ticked.delete(shown[place])) ticked.add(shown[place]);
  moveTo(place);
}
