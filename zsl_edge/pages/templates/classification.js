// The report's gallery. review/gallery.py writes its data. Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { rows, labels } = data;
const NONE = "(none)", UNKNOWN = "(unknown)", EMPTY = "(empty)";
const PAGE_SIZE = 60, LABEL_BUTTONS = 18, LABEL_KEYS = 9;

const pathOf = (row) => data.folders[rows.folder[row]] + rows.name[row];
// Several tags are one label here, with a line for each, in a fixed order.
const joined = (tags) => [...tags].sort().join("\n");
const tagsIn = (label) => (data.hasTags ? label.split("\n") : [label]);
const inOneLine = (label) => tagsIn(label).join(", ");
const predicted = (row) =>
  rows.tags[row] ? joined(rows.tags[row].map(([label]) => labels[label])) : labels[rows.label[row]] ?? UNKNOWN;
const sureness = (row) =>
  rows.tags[row]?.reduce((all, [, fit]) => (all * fit) / 1000, 1e6) ?? rows.score[row] * rows.fit[row];
const doubtOf = (row) => (rows.label[row] < 0 ? 1000 * rows.fit[row] : 1e6 - sureness(row));
const thousands = (number) => number.toLocaleString("en");
const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
const printable = (text) => text.replace(/[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/gu, escaped);

// As name_key in labels/label.py: equal for two spellings of one class.
const keyOf = (label) =>
  label.normalize("NFKC").toLowerCase().replace(/_|(?<=[\p{L}\p{M}\p{N}])-(?=[\p{L}\p{N}])/gu, " ")
    .trim().replace(/\s+/g, " ").replace(/\.$/, "");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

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

// The table. Its paths are absolute, so it works wherever the browser saves it.

function csvCell(value) {
  const text = (Array.isArray(value) ? JSON.stringify(value) : String(value ?? ""))
    .replace(/\p{Cs}/gu, escaped).replace(/^[=+\-@\t\r]/, "'$&");
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  const lines = [...rows.id.keys()].filter(checked).flatMap((row) =>
    tagsIn(checked(row)).map((label) => [pathOf(row), label, rows.time[row], rows.region[row], rows.box[row]]),
  );
  const table = [["source", "label", "time", "region", "box"], ...data.otherExamples, ...lines];
  if (table.length === 1) return;
  const columns = table.slice(1).some(([, , , region, box]) => region || box) ? 5 : 3;
  const text = table.map((line) => line.slice(0, columns).map(csvCell).join(",") + "\r\n").join("");
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
}

// Pictures that the page does not hold, read from their files

function fileUrl(path) {
  const slashed = path.startsWith("/") ? path : "/" + path.replaceAll("\\", "/");
  const byte = (character) => "%" + (character.charCodeAt(0) & 0xff).toString(16);
  return "file://" + slashed.replace(/(\p{Cs})|[^/:\p{Cs}]+/gu, (text, raw) => (raw ? byte(raw) : encodeURIComponent(text)));
}

const player = element("video", { muted: true });

function playerEvent(name) {
  return new Promise((resolve, reject) => {
    player.addEventListener(name, resolve, { once: true });
    player.onerror = reject;
    setTimeout(reject, 10_000);
  });
}

async function openPicture(row) {
  const url = fileUrl(pathOf(row));
  if (rows.time[row] === undefined) {
    const image = element("img", { src: url });
    await image.decode();
    return [image, image.naturalWidth, image.naturalHeight];
  }
  if (player.getAttribute("src") !== url || player.error) {
    player.src = url;
    await playerEvent("loadeddata");
  }
  player.currentTime = rows.time[row] + 0.001; // times are rounded, and must not fall on the frame before
  await playerEvent("seeked");
  return [player, player.videoWidth, player.videoHeight];
}

// In pixels. A detector's box is squared, as in media/detections/detection.py.
function cropOf(row, width, height) {
  const [x, y, across, down] = (rows.box[row] ?? [0, 0, 1, 1]).map((value, at) => value * (at % 2 ? height : width));
  if (!(rows.box[row] && data.leastCrop)) return [x, y, across, down];
  const [wide, high] = [width, height].map((side) => Math.min(side, Math.max(across, down, data.leastCrop)));
  const start = (centre, length, side) => Math.min(Math.max(0, centre - length / 2), side - length);
  return [start(x + across / 2, wide, width), start(y + down / 2, high, height), wide, high];
}

async function drawn(row, sizeFor, withBoxes) {
  const [source, width, height] = await openPicture(row);
  if (!width) throw new Error("only the sound can be played");
  const part = cropOf(row, width, height);
  const canvas = element("canvas", sizeFor(part[2], part[3]));
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(source, ...part, 0, 0, canvas.width, canvas.height);
  const scales = [canvas.width / part[2], canvas.height / part[3]];
  for (const [label, , box] of [...rows.tags[row] ?? []].reverse()) { // the best on top
    const inPixels = (value, at) => (value * (at % 2 ? height : width) - (at < 2 ? part[at] : 0)) * scales[at % 2];
    if (box && withBoxes) drawBox(context, labels[label], ...box.map(inPixels));
  }
  return canvas;
}

function drawBox(context, label, x, y, width, height) {
  const size = Math.max(context.canvas.width, context.canvas.height) / 40;
  Object.assign(context, { font: `${size}px system-ui`, lineWidth: size / 8 });
  context.strokeStyle = context.fillStyle = "#ffe14d";
  context.strokeRect(x, y, width, height);
  context.fillRect(x, y, context.measureText(printable(label)).width + size / 2, size * 1.3);
  context.fillStyle = "#000";
  context.fillText(printable(label), x + size / 4, y + size);
}

// One at a time, since there is one player, and a page of decoded photos would take gigabytes.
const waiting = [];
let isDrawing = false;

async function drawWaiting() {
  if (isDrawing) return;
  isDrawing = true;
  while (waiting.length) {
    const [box, row, sizeFor] = waiting.shift();
    if (!box.isConnected) continue;
    try {
      box.replaceChildren(await drawn(row, sizeFor, byId("large").contains(box)));
    } catch {
      if (!rows.thumbnail[row]) box.replaceChildren("The file is not there, or this browser cannot show it");
    }
  }
  isDrawing = false;
}

const thumbnailOf = (row) => (rows.thumbnail[row] ? [element("img", { src: rows.thumbnail[row], alt: "" })] : []);

// The view. `shown` changes only with the filter, so that a corrected row stays where it is.

let shown = [], cursor = 0, anchor = 0, drawnPage = -1;
let selection = new Set();
const pageOf = (place) => Math.floor(place / PAGE_SIZE);
const rowsOnPage = () => shown.slice(pageOf(cursor) * PAGE_SIZE, (pageOf(cursor) + 1) * PAGE_SIZE);

const ORDERS = {
  useful: () => data.order,
  doubtful: () => [...data.order].sort((one, other) => doubtOf(other) - doubtOf(one)),
  sure: () => ORDERS.doubtful().reverse(),
  run: () => [...rows.id.keys()],
  taken: () => {
    const moments = rows.id.map((_, row) => Date.parse(rows.taken[row]) || Number.MAX_SAFE_INTEGER);
    return ORDERS.run().sort((one, other) => moments[one] - moments[other]);
  },
};
const FILTERS = { all: () => true, unchecked: (row) => !checked(row), checked };

function applyFilter() {
  const filter = byId("filter").value, text = byId("search").value.toLowerCase();
  const passes = FILTERS[filter] ?? ((row) => tagsIn(labelOf(row)).includes(filter.slice("label ".length)));
  shown = ORDERS[byId("order").value]().filter(
    (row) => passes(row) && (!text || `${pathOf(row)} [${rows.region[row] ?? ""}]`.toLowerCase().includes(text)),
  );
  [cursor, anchor, drawnPage, selection] = [0, 0, -1, new Set()];
  draw();
}

function moveTo(place, extend = false) {
  cursor = Math.max(0, Math.min(place, shown.length - 1));
  if (!extend) anchor = cursor;
  selection = new Set(extend ? shown.slice(Math.min(anchor, cursor), Math.max(anchor, cursor) + 1) : []);
  draw();
  byId("cards").children[cursor % PAGE_SIZE]?.scrollIntoView({ block: "nearest" });
}

// Keeps the selection, which may so span pages.
function goTo(place) {
  const kept = selection;
  moveTo(place);
  select(kept);
}

function select(chosen) {
  selection = new Set(chosen);
  draw();
}

function toggle(place) {
  if (place >= shown.length) return;
  if (!selection.delete(shown[place])) selection.add(shown[place]);
  goTo(place);
}

function clock(seconds) {
  const text = new Date(Math.round(seconds * 100) * 10).toISOString().slice(14, 22);
  return seconds < 3600 ? text.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${text}`;
}

// The lines under a picture, after its label.
function detailsOf(row) {
  const other = labels[rows.other[row]], time = rows.time[row];
  const alternative = other ? `${rows.label[row] < 0 || data.hasTags ? "near" : "or"} ${other}` : "";
  return [
    (labelOf(row) === UNKNOWN && data.reasons[rows.reason[row]]) || "",
    labelOf(row) === predicted(row) ? alternative : `was ${inOneLine(predicted(row))}`,
    rows.tags[row]?.map(([label, fit]) => `${labels[label]} ${(fit / 1000).toFixed(2)}`).join(", ") ??
      `${(rows.score[row] / 1000).toFixed(2)}, fit ${(rows.fit[row] / 1000).toFixed(2)}`,
    [rows.region[row] && `[${rows.region[row]}]`, time !== undefined && clock(time), rows.name[row]]
      .filter(Boolean).join(" "),
    rows.taken[row]?.slice(0, 19).replace("T", " ") ?? "",
  ];
}

function newCard(row, offset) {
  const card = byId("card").content.firstElementChild.cloneNode(true), box = card.firstElementChild;
  const place = pageOf(cursor) * PAGE_SIZE + offset;
  box.append(...thumbnailOf(row));
  if (!rows.thumbnail[row]) waiting.push([box, row, () => ({ width: 256, height: 256 })]);
  Object.assign(card, { id: `row-${row}`, title: printable(pathOf(row)), ondblclick: enlarge });
  card.onclick = (event) => {
    const adds = event.ctrlKey || event.metaKey;
    if (adds && !selection.size && place !== cursor) selection.add(shown[cursor]);
    if (adds || event.target.type === "checkbox") toggle(place);
    else moveTo(place, event.shiftKey);
    byId("cards").focus({ preventScroll: true });
  };
  return card;
}

function draw() {
  const cards = byId("cards"), onPage = rowsOnPage(), pages = pageOf(Math.max(0, shown.length - 1)) + 1;
  if (drawnPage !== pageOf(cursor)) {
    cards.replaceChildren(...(onPage.length ? onPage.map(newCard) : ["No row matches."]));
    drawnPage = pageOf(cursor);
  }
  onPage.forEach((row, offset) => {
    const card = cards.children[offset], lines = [inOneLine(labelOf(row)), ...detailsOf(row)];
    card.classList.toggle("current", row === shown[cursor]);
    card.classList.toggle("checked", Boolean(checked(row)));
    card.classList.toggle("changed", ![predicted(row), rows.label[row] < 0 && NONE].includes(labelOf(row)));
    card.ariaSelected = card.querySelector("input").checked = selection.has(row);
    card.querySelectorAll("figcaption *").forEach((line, at) => (line.textContent = printable(lines[at])));
  });
  cards.setAttribute("aria-activedescendant", `row-${shown[cursor]}`);
  Object.assign(byId("page"), { value: drawnPage + 1, max: pages });
  byId("pages").textContent = thousands(pages);
  byId("previous").disabled = drawnPage === 0;
  byId("next").disabled = drawnPage === pages - 1;
  byId("select-all").textContent = selection.size ? "Select nothing" : `Select all ${thousands(shown.length)}`;
  drawStatus();
  if (byId("large").open) drawLarge();
  drawWaiting();
}

function drawStatus() {
  const count = data.order.reduce((sum, row) => sum + Boolean(checked(row)), 0);
  const others = data.otherExamples.length;
  byId("status").textContent = [
    `${thousands(count)} checked`,
    others && `${thousands(others)} other examples`,
    selection.size && `${thousands(selection.size)} selected`,
  ].filter(Boolean).join(", ");
  byId("warning").textContent = [
    !isStored && "This browser cannot keep these corrections. Save the CSV before you leave.",
    count + others > data.maxExamples &&
      `--examples takes at most ${thousands(data.maxExamples)} rows; evaluate and train take more.`,
  ].filter(Boolean).join(" ");
  byId("undo").disabled = !undoSteps.length;
  byId("save").disabled = !(count + others);
}

function enlarge() {
  if (byId("large").open) byId("large").close();
  else if (shown.length) byId("large").showModal();
  draw();
}

function drawLarge() {
  const row = shown[cursor], box = element("div", {}, ...thumbnailOf(row));
  const caption = [inOneLine(labelOf(row)), ...detailsOf(row), pathOf(row)].filter(Boolean).join(" \u00b7 ");
  byId("large").replaceChildren(box, element("p", {}, printable(caption)));
  waiting.unshift([box, row, (width, height) => {
    const scale = Math.min(1, 2000 / Math.max(width, height));
    return { width: Math.ceil(width * scale), height: Math.ceil(height * scale) };
  }]);
}

function drawFilter() {
  const counts = new Map(), chosen = byId("filter").value || "all";
  for (const row of data.order) for (const tag of tagsIn(labelOf(row))) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  if (!FILTERS[chosen] && !counts.has(chosen.slice("label ".length))) counts.set(chosen.slice("label ".length), 0);
  const options = [["all", "All rows"], ["unchecked", "Not yet checked"], ["checked", "Checked"]].concat(
    [...counts].sort(([one], [other]) => one.localeCompare(other))
      .map(([label, count]) => [`label ${label}`, `${printable(label)} (${thousands(count)})`]),
  );
  byId("filter").replaceChildren();
  for (const [value, text] of options) byId("filter").append(element("option", { value }, text));
  byId("filter").value = chosen;
}

// Labels to choose from. The most frequent get buttons, in the order of the user's list.

const frequencies = labels.map(() => 0);
for (const label of rows.label) if (label >= 0) frequencies[label]++;
for (const [, ...further] of Object.values(rows.tags)) for (const [label] of further) frequencies[label]++;
const frequent = [...labels.keys()].sort((one, other) => frequencies[other] - frequencies[one])
  .slice(0, LABEL_BUTTONS).sort((one, other) => one - other).map((label) => labels[label]);
const spellings = new Map([...frequent, ...labels, NONE].map((label) => [keyOf(label), label]));

function drawChoices() {
  const typed = byId("label").value.trim().replace(/\s+/g, " "), key = keyOf(typed);
  for (const label of added) if (!spellings.has(keyOf(label))) spellings.set(keyOf(label), label);
  const rank = ([name]) => (name === key ? 0 : name.startsWith(key) ? 1 : 2);
  const found = [...spellings].filter(([name]) => name.includes(key) && (key || name !== NONE))
    .sort((one, other) => rank(one) - rank(other)).slice(0, LABEL_BUTTONS);
  const button = (label, ...content) =>
    element("button", { title: printable(label), onclick: () => choose(label) }, ...content);
  const buttons = found.map(([, label], at) =>
    button(label, ...(at < LABEL_KEYS ? [element("kbd", {}, at + 1), " "] : []), printable(label)),
  );
  if (key && !spellings.has(key) && !key.startsWith(UNKNOWN) && !key.startsWith(EMPTY)) {
    buttons.push(button(typed, `New label: ${printable(typed)}`));
  }
  byId("choices").replaceChildren(...buttons);
}

function choose(label) {
  if (!spellings.has(keyOf(label)) || !(label === NONE || labels.includes(label))) added.push(label);
  if (data.hasTags && label !== NONE) toggleTag(label);
  else correct(() => label);
  leaveLabelBox();
}

// Takes it away if all the chosen rows have it, and else gives it to all.
function toggleTag(label) {
  const tagsOf = (row) => tagsIn(confirmed(row)).filter((tag) => tag !== NONE);
  const removes = (selection.size ? [...selection] : [shown[cursor]]).every((row) => tagsOf(row).includes(label));
  correct((row) => joined([...tagsOf(row).filter((tag) => tag !== label), ...(removes ? [] : [label])]) || NONE, true);
}

function leaveLabelBox() {
  byId("label").value = "";
  drawChoices();
  byId("cards").focus({ preventScroll: true });
}

// Buttons and keys

const ACTIONS = {
  confirm: () => correct(confirmed),
  none: () => correct(() => NONE),
  clear: () => correct(() => ""),
  previous: () => goTo((pageOf(cursor) - 1) * PAGE_SIZE),
  next: () => goTo((pageOf(cursor) + 1) * PAGE_SIZE),
  "select-page": () => select(rowsOnPage()),
  "select-all": () => select(selection.size ? [] : shown),
  undo,
  enlarge,
  save,
};
for (const [id, action] of Object.entries(ACTIONS)) {
  byId(id).onclick = (event) => {
    if (event.detail) byId("cards").focus({ preventScroll: true }); // or Enter would press it again
    action();
  };
}

function findLabel() {
  byId("large").close();
  byId("label").focus();
}

function actionOf({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const name = key.toLowerCase();
  if (altKey) return undefined;
  if (ctrlKey || metaKey) return shiftKey ? undefined : { z: undo, s: save, a: () => select(shown) }[name];
  const columns = getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[name];
  if (step) return () => (shiftKey ? moveTo(cursor + step, true) : goTo(cursor + step));
  if (/^[1-9]$/.test(name)) return () => byId("choices").children[name - 1]?.click();
  return {
    enter: ACTIONS.confirm, 0: ACTIONS.none, n: ACTIONS.none, delete: ACTIONS.clear, backspace: ACTIONS.clear,
    pageup: ACTIONS.previous, pagedown: ACTIONS.next, a: ACTIONS["select-page"], " ": () => toggle(cursor),
    escape: byId("large").open ? enlarge : () => select([]), l: findLabel, "/": findLabel, z: undo, v: enlarge, s: save,
  }[name];
}

document.onkeydown = (event) => {
  const { target, key } = event;
  let action;
  if (target === byId("label") && !event.isComposing) {
    const choice = byId("choices")[event.shiftKey ? "lastElementChild" : "firstElementChild"];
    action = { Enter: () => target.value.trim() && choice?.click(), Escape: leaveLabelBox }[key];
  } else if (target.matches("input, select")) {
    action = { Enter: () => byId("cards").focus({ preventScroll: true }) }[key];
  } else if (!(target.matches("button, a") && ["Enter", " "].includes(key))) {
    action = actionOf(event);
  }
  if (action) {
    event.preventDefault();
    action();
  }
};
for (const menu of [byId("filter"), byId("order")]) {
  let byPointer = false;
  menu.onpointerdown = () => (byPointer = true);
  menu.onblur = () => (byPointer = false);
  menu.onchange = () => {
    applyFilter();
    if (byPointer) byId("cards").focus({ preventScroll: true });
  };
}
byId("filter").onfocus = drawFilter;
byId("search").oninput = applyFilter;
byId("label").oninput = drawChoices;
byId("page").onchange = () => goTo((Math.floor(byId("page").value) - 1) * PAGE_SIZE);
byId("large").onclick = enlarge;
window.onbeforeunload = (event) => {
  if (!isStored && undoSteps.length) event.preventDefault();
};
window.onstorage = () => { // another tab has made a correction
  restore();
  drawChoices();
  draw();
};

restore();
drawFilter();
drawChoices();
applyFilter();
