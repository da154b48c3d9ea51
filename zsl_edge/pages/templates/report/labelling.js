// What the buttons that correct rows do to the chosen cards.

// `answersFor` gives a card's pairs of row and label. Ticks are used up, unless they were out of sight.
function answer(answersFor, movesOn = true) {
  const cards = targets();
  if (!cards.length) return;
  correct(cards.flatMap(answersFor));
  if (!movesOn) return;
  if (!isEnlarged()) tick([]);
  moveTo(cursor + (cards.includes(shown[cursor]) ? 1 : 0));
}

// An unknown row goes with its sequence, or else shows none of the labels.
const confirmed = (row, card) => [labelOf(row), labelOf(card), NONE].find((label) => label !== UNKNOWN);
const allAs = (label) => (card) => rowsOf(card).map((row) => [row, label]);

const giveNone = () => answer(allAs(NONE));
const uncheck = () => answer(allAs(""));
const rowsToConfirm = (card) => (confirmed(card, card) === NONE ? rowsOf(card) : subjectsOf(card));
const confirmLabels = () => answer((card) => rowsToConfirm(card).map((row) => [row, confirmed(row, card)]));

// The labels that all the chosen cards have.
function sharedLabels() {
  const [first, ...rest] = targets();
  const has = (label) => (card) => labelsOfCard(card).has(label);
  if (first === undefined) return [];
  return [...(data.hasTags ? labelsOfCard(first) : [labelOf(first)])].filter((label) => rest.every(has(label)));
}

function giveLabel(label) {
  if (label === NONE) giveNone();
  else if (data.hasTags) toggleTag(label);
  else answer((card) => subjectsOf(card).map((row) => [row, label]));
}

function toggleTag(label) {
  const added = sharedLabels().includes(label) ? [] : [label];
  const others = (row) => tagsIn(labelOf(row)).filter((tag) => ![label, NONE, UNKNOWN].includes(tag));
  answer((card) => subjectsOf(card).map((row) => [row, joined([...others(row), ...added]) || NONE]), false);
}

function undo() {
  const answers = undoSteps.pop();
  if (!answers) return;
  record(answers);
  const place = shown.findIndex((card) => rowsOf(card).includes(answers[0][0]));
  if (place >= 0) moveTo(place);
}
