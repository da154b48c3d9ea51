// What the model said. review/gallery.py writes this data. A row is a place in the lists of `rows`.

const data = JSON.parse(byId("data").textContent);
const { rows, labels } = data;
const allRows = [...rows.id.keys()];
const NONE = "(none)", UNKNOWN = "(unknown)", EMPTY = "(empty)";

const pathOf = (row) => data.folders[rows.folder[row]] + rows.name[row];
// Several tags are one label here, with a line for each, in a fixed order.
const joined = (tags) => [...tags].sort().join("\n");
const tagsIn = (label) => (data.hasTags ? label.split("\n") : [label]);
const inOneLine = (label) => tagsIn(label).join(", ");
const predicted = (row) =>
  rows.tags[row] ? joined(rows.tags[row].map(([label]) => labels[label])) : labels[rows.label[row]] ?? UNKNOWN;
// In thousandths, as all figures are. An unknown row's is that of the label which came nearest.
const confidenceOf = (row) => (rows.fit[row] * (data.hasTags ? 1000 : rows.score[row])) / 1000;
const exampleOf = (row) => rows.example[row] && joined(rows.example[row]);
// Nothing is learnt from these, so they cannot be given as labels.
const isGuess = (label) => [UNKNOWN, EMPTY].some((guess) => keyOf(label).startsWith(guess));

const spellings = new Map([...labels, NONE].map((label) => [keyOf(label), label]));

// As the list of labels has it, or as it was first added.
function spelt(label) {
  if (!spellings.has(keyOf(label))) spellings.set(keyOf(label), label);
  return spellings.get(keyOf(label));
}

// A card is known by the row that it pictures. A sequence's card stands for its other rows too.
const hasSequences = Object.keys(data.sequences).length > 0;
const behindOthers = new Set(Object.values(data.sequences).flat());
for (const card in data.sequences) behindOthers.delete(Number(card));
let isGrouped = hasSequences;

const isCard = (row) => !(isGrouped && behindOthers.has(row));
const rowsOf = (card) => (isGrouped && data.sequences[card]) || [card];
const showsNothing = (row) => ["empty", "blank"].includes(rows.reason[row]);
