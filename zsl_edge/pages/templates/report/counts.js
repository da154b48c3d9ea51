// Every figure on the page: the tiles, the counts by label, the Show menu and the reasons. All follow the corrections.

const LABELS_COUNTED = 300;
const alphabet = new Intl.Collator();

// The run's own counts, which include rows that the page does not list, with each checked row moved.
function tally() {
  const { ok = 0, unknown = 0 } = data.statuses;
  const byLabel = new Map([...data.counts, [UNKNOWN, unknown]]), byReason = new Map(data.reasonCounts);
  const totals = { labelled: ok, checked: 0, doubtful: 0, unsaved: 0 };
  const gains = new Map(), sequences = new Map();
  for (const row of allRows) {
    const label = checked(row);
    if (isUnsaved(row)) totals.unsaved++;
    if (!label && isDoubtful(row) && isCard(row)) totals.doubtful++;
    if (!label) continue;
    totals.checked++;
    if (label === predicted(row)) continue;
    addTo(gains, predicted(row), -1);
    addTo(gains, label, 1);
    if (rows.reason[row]) addTo(byReason, rows.reason[row], -1);
  }
  for (const [label, gain] of gains) {
    for (const tag of tagsIn(label)) addTo(byLabel, tag, gain);
    if (label !== UNKNOWN && label !== NONE) totals.labelled += gain;
  }
  for (const card of isGrouped ? allRows.filter(isCard) : []) {
    for (const label of labelsOfCard(card)) addTo(sequences, label, 1);
  }
  return { ...totals, byLabel, byReason, sequences, ranked: [...byLabel].filter(([, count]) => count > 0) };
}

function drawTiles({ labelled, checked, doubtful, byLabel, ranked }) {
  const used = ranked.filter(([label]) => label !== UNKNOWN && label !== NONE).length, none = byLabel.get(NONE);
  const tiles = {
    labelled: [labelled, `with ${counted(used, "label")}`],
    unknown: [byLabel.get(UNKNOWN), "with no label"],
    doubtful: [doubtful, "worth a look"],
    checked: [checked, none ? `${thousands(none)} as ${NONE}` : "by you"],
  };
  for (const [name, [figure, meaning]] of Object.entries(tiles)) {
    write(byId(`${name}-tile`).querySelector("b"), thousands(figure));
    write(byId(`${name}-tile`).querySelector("small"), meaning);
  }
}

function drawLabelCounts({ ranked, sequences }) {
  const largest = ranked.sort(([, one], [, other]) => other - one)[0]?.[1];
  const total = Object.values(data.statuses).reduce((sum, count) => sum + count, 0);
  fill(byId("counts"), ranked.slice(0, LABELS_COUNTED), () => copyOf("count"), (button, [label, count]) => {
    const [name, figure, more] = button.children, inSequences = sequences.get(label) ?? 0;
    Object.assign(button, { value: filterFor(label), title: printable(label) });
    button.style.setProperty("--share", `${Math.ceil((100 * count) / largest)}%`);
    write(name, label);
    write(figure, thousands(count));
    write(more, isGrouped ? `in ${counted(inSequences, "sequence")}` : `${((100 * count) / total).toFixed(1)}%`);
  });
  const more = ranked.length - LABELS_COUNTED;
  write(byId("more-counts"), more > 0 ? `The Show menu has the counts of ${counted(more, "more label")}.` : "");
}

function drawMenu({ byLabel, sequences }) {
  const menu = byId("filter"), chosen = menu.value || "all";
  const text = (label, count) =>
    `${label} (${isGrouped ? counted(sequences.get(label) ?? 0, "sequence") : thousands(count)})`;
  const counts = FILTERS[chosen] ? byLabel : new Map([[labelIn(chosen), 0], ...byLabel]);
  const options = [...counts].filter(([label, count]) => count || filterFor(label) === chosen)
    .sort(([one], [other]) => alphabet.compare(one, other))
    .map(([label, count]) => [filterFor(label), text(label, count)]);
  const states = Object.entries(FILTERS).map(([filter, { name }]) => [filter, name]);
  fill(menu, [...states, ...options], () => element("option"), (option, [value, name]) => {
    if (option.value !== value) option.value = value;
    write(option, name);
  });
  menu.value = chosen;
}

function drawSaving({ checked, unsaved }) {
  const others = data.otherExamples.length;
  write(byId("status"), listed([`${thousands(checked)} checked`, others && counted(others, "other example")]));
  write(byId("unsaved"), unsaved ? counted(unsaved, "unsaved change") : "");
  document.title = document.title.replace(/^\* |^/, unsaved ? "* " : "");
  write(byId("warning"), listed([
    !canStore && "This browser cannot keep these corrections. Save the CSV before you leave.",
    checked + others > data.maxExamples &&
      `--examples takes at most ${thousands(data.maxExamples)} rows; evaluate and train take more.`,
  ], " "));
  byId("undo").disabled = !undoSteps.length;
  byId("save").disabled = !(checked + others + unsaved);
  byId("offer").hidden = !otherJob;
  write(byId("offer").querySelector("i"), listed(otherJob?.labels.slice(0, 5) ?? []));
}

function drawCounts() {
  const figures = tally();
  for (const drawPart of [drawTiles, drawLabelCounts, drawMenu, drawSaving]) drawPart(figures);
  for (const [reason, count] of figures.byReason) write(byId(`${reason}-count`), thousands(count));
}
