// Corrections, and the browser's copy of them

let corrections = new Map(); // by a row's id: { label, at }. An empty label withdraws an example
let added = []; // labels that the user typed
let isStored = true;
const undoSteps = [];
const storagePrefix = data.hasTags ? "zsl-edge tags 1 " : "zsl-edge corrections 2 ";
let storageKey = storagePrefix + JSON.stringify([...labels].sort());

// A job is a list of labels. A later round has the same ones, and perhaps some that were added here.
function isThisJob(key) {
  const first = JSON.parse(key.slice(storagePrefix.length)).map(keyOf);
  const known = new Set([...first, ...JSON.parse(localStorage[key]).added.map(keyOf)]);
  const present = new Set(labels.map(keyOf));
  return first.every((label) => present.has(label)) && [...present].every((label) => known.has(label));
}

function restore() {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(storagePrefix) && isThisJob(key));
    const ids = new Set(rows.id);
    const hasTheseRows = (key) =>
      JSON.parse(localStorage[key]).edits.some(([, , edited]) => edited.some((id) => ids.has(id)));
    storageKey = keys.sort((one, other) => other.length - one.length).find(hasTheseRows) ?? storageKey;
    const job = JSON.parse(localStorage[storageKey] ?? '{"added": [], "edits": []}');
    corrections = new Map();
    for (const [label, at, edited] of job.edits) {
      const correction = { label, at };
      for (const id of edited) corrections.set(id, correction);
    }
    // Another set of photos may share the labels, but not what was added for it.
    const used = new Set(rows.id.flatMap((id) => tagsIn(corrections.get(id)?.label ?? "")));
    added = job.added.filter((label) => used.has(label));
  } catch {
    isStored = false;
  }
}

function store() {
  const edits = new Map();
  for (const [id, correction] of corrections) {
    if (!edits.has(correction)) edits.set(correction, [correction.label, correction.at, []]);
    edits.get(correction)[2].push(id);
  }
  try {
    const earlier = JSON.parse(localStorage[storageKey] ?? "{}").added ?? [];
    const job = { added: [...new Set([...earlier, ...added])], edits: [...edits.values()] };
    localStorage[storageKey] = JSON.stringify(job);
    isStored = true;
  } catch {
    isStored = false;
  }
}

// The user's word on a row, if any. The later of an example and a correction holds: tables get edited too.
function checked(row) {
  const correction = corrections.get(rows.id[row]), example = rows.example[row] && joined(rows.example[row]);
  return correction && !(example && correction.at < data.examplesChangedAt) ? correction.label : example;
}

const labelOf = (row) => checked(row) || predicted(row);
const confirmed = (row) => (labelOf(row) === UNKNOWN ? NONE : labelOf(row));

function correct(labelFor, stays = false) {
  const targets = selection.size ? [...selection] : shown.slice(cursor, cursor + 1);
  if (!targets.length) return;
  undoSteps.push({ row: shown[cursor], before: targets.map((row) => [row, corrections.get(rows.id[row])]) });
  const at = Math.max(Date.now(), data.examplesChangedAt), shared = new Map();
  for (const row of targets) {
    const label = labelFor(row);
    if (!shared.has(label)) shared.set(label, { label, at });
    setCorrection(row, label || rows.example[row] ? shared.get(label) : undefined);
  }
  store();
  if (stays) draw();
  else moveTo(cursor + (targets.includes(shown[cursor]) ? 1 : 0));
}

function setCorrection(row, correction) {
  if (correction) corrections.set(rows.id[row], correction);
  else corrections.delete(rows.id[row]);
}

function undo() {
  const step = undoSteps.pop();
  if (!step) return;
  for (const [row, correction] of step.before) setCorrection(row, correction);
  store();
  moveTo(shown.includes(step.row) ? shown.indexOf(step.row) : cursor);
}
