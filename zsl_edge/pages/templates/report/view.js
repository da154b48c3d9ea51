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
