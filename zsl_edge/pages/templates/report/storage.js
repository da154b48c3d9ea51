// The browser's copy of the corrections. It keeps them by job, which is a list of labels.

const JOB = data.hasTags ? "zsl-edge tags" : "zsl-edge corrections";
const ownKey = `${JOB} 3 ${JSON.stringify([...labels].sort())}`;
const presentLabels = new Set(labels.map(keyOf));
let canStore = true;

// Corrections are stored as a list of [label, at, ids, filed]. Version 0.2 stored no `filed`.
function unpacked(edits) {
  const found = new Map();
  for (const [label, at, ids, filed = []] of edits) {
    const correction = { label, at, filed };
    for (const id of ids) found.set(id, correction);
  }
  return found;
}

function packed(corrections) {
  const edits = new Map();
  for (const [id, correction] of corrections) {
    if (!edits.has(correction)) edits.set(correction, [correction.label, correction.at, [], correction.filed]);
    edits.get(correction)[2].push(id);
  }
  return [...edits.values()];
}

// Labels get added, dropped and reworded from round to round. A list with few in common asks another question.
function asksTheSame(jobLabels) {
  const shared = jobLabels.filter((label) => presentLabels.has(keyOf(label)));
  return 2 * shared.length > Math.min(jobLabels.length, labels.length);
}

function storedJobs() {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(JOB)).map((key) => ({
      isOwn: key === ownKey,
      labels: JSON.parse(key.slice(key.indexOf("["))),
      corrections: unpacked(JSON.parse(localStorage[key]).edits),
    }));
  } catch {
    canStore = false;
    return [];
  }
}

function store(corrections) {
  try {
    localStorage[ownKey] = JSON.stringify({ edits: packed(corrections) });
    canStore = true;
  } catch {
    canStore = false;
  }
}

// A copy of the page carries its corrections, since another browser has none of them.
const carried = () => unpacked(JSON.parse(byId("carried").textContent));

function downloadPage(corrections) {
  const copy = document.documentElement.cloneNode(true);
  copy.querySelector("#carried").textContent = JSON.stringify(packed(corrections)).replaceAll("<", "\\u003c");
  for (const drawn of copy.querySelectorAll("#cards, #view, #frames, #notice")) drawn.replaceChildren();
  download("corrected-report.html", "text/html", "<!doctype html>\n", copy.outerHTML);
}
