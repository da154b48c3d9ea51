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
