// What the user said: the run's examples, and the corrections that are made here.

// By a row's id: { label, at, filed }. An empty label means "not checked". `filed` lists the labels that
// saved tables have had for the row, with the newest last.
let corrections, ownCorrections;
let otherJob; // one that has these rows, but too few of these labels to be taken up unasked
let revision = 0; // it counts the changes
const undoSteps = [];

function restore() {
  const jobs = storedJobs(), alike = jobs.filter((job) => asksTheSame(job.labels));
  ownCorrections = jobs.find((job) => job.isOwn)?.corrections ?? new Map();
  corrections = new Map();
  const inCopy = carried();
  for (const some of [inCopy, ...alike.map((job) => job.corrections)]) {
    for (const [id, correction] of some) {
      if (correction.at >= (corrections.get(id)?.at ?? 0)) corrections.set(id, correction);
    }
  }
  for (const id of inCopy.keys()) ownCorrections.set(id, corrections.get(id)); // stored once the copy is worked on
  const hasTheseRows = (some) => some.size && rows.id.some((id) => some.get(id)?.label);
  otherJob = hasTheseRows(corrections) ? null : jobs.find((job) => hasTheseRows(job.corrections));
  const used = new Set(corrections.size ? rows.id.map((id) => corrections.get(id)).filter(Boolean) : []);
  for (const correction of used) correction.label &&= joined(tagsIn(correction.label).map(spelt));
  for (const row in rows.example) rows.example[row] = rows.example[row].map(spelt);
  revision++;
}

// A correction gives way only if it was saved, and someone has since given the row a new label in the table.
function correctionOf(row) {
  const correction = corrections.get(rows.id[row]);
  if (!correction) return undefined;
  const { label, filed } = correction, example = exampleOf(row);
  return example && label === filed.at(-1) && !filed.includes(example) ? undefined : correction;
}

function filedOf(row) {
  const filed = corrections.get(rows.id[row])?.filed ?? [""], example = exampleOf(row);
  return example && !filed.includes(example) ? [...filed, example] : filed;
}

function isUnsaved(row) {
  const correction = correctionOf(row);
  return correction !== undefined && correction.label !== (filedOf(row).at(-1) ?? "");
}

const checked = (row) => correctionOf(row)?.label ?? exampleOf(row) ?? "";
const labelOf = (row) => checked(row) || predicted(row);
const showsSubject = (row) => (checked(row) ? checked(row) !== NONE : !showsNothing(row));

// The rows that take a card's label. An empty frame would be a wrong example of the animal that had left it.
// The user's word on a frame counts before the model's, unless that is (none) for the card, which may be a slip.
function subjectsOf(card) {
  const all = rowsOf(card);
  if (all.length === 1) return all;
  return all.filter(showsSubject(card) ? showsSubject : (row) => !showsNothing(row) || showsNothing(card));
}

const labelsOfCard = (card) => new Set(subjectsOf(card).flatMap((row) => tagsIn(labelOf(row))));
const isDoubtful = (row) => rows.doubt[row] > data.mostDoubtOfSure && !checked(row);
const correctionsHere = () => rows.id.map((id) => [id, corrections.get(id)]).filter(([, found]) => found);

// Takes pairs of a row and its label. Rows that come out alike share a record, which is stored once.
function record(answers, areSaved = false) {
  const now = Date.now(), shared = new Map();
  for (const [row, label] of answers) {
    const filed = areSaved ? [...filedOf(row).filter((earlier) => earlier !== label), label] : filedOf(row);
    // Saving must not put a correction ahead of one that a colleague has made since.
    const at = areSaved ? corrections.get(rows.id[row]).at + 1 : now;
    const key = [at, label, ...filed].join("\0");
    if (!shared.has(key)) shared.set(key, { label, at, filed });
    for (const some of [corrections, ownCorrections]) some.set(rows.id[row], shared.get(key));
  }
  otherJob = null;
  revision++;
  store(ownCorrections);
}

function correct(answers) {
  undoSteps.push(answers.map(([row]) => [row, checked(row)]));
  record(answers);
}

const markSaved = () => record(allRows.filter(isUnsaved).map((row) => [row, checked(row)]), true);

function takeUpOtherJob() {
  const answers = allRows.map((row) => [row, otherJob.corrections.get(rows.id[row])?.label]);
  correct(answers.filter(([, label]) => label).map(([row, label]) => [row, joined(tagsIn(label).map(spelt))]));
}
