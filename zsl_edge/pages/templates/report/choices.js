// The buttons of the labels, and the box in which one is typed.

const FIRST_BUTTONS = 18, MOST_BUTTONS = 200, LABEL_KEYS = 9;

// The most frequent labels come first, in the order of the user's list, so that a label keeps its key.
const frequent = new Set([...new Set([...data.counts.map(([label]) => label), ...labels])].slice(0, FIRST_BUTTONS));
const firstLabels = labels.filter((label) => frequent.has(label));

const typedLabel = () => byId("label").value.trim().replace(/\s+/g, " ");
const canBeGiven = (label) => Boolean(keyOf(label)) && !isGuess(label);
const labelButton = (label, ...content) =>
  element("button", { value: label, title: printable(label), className: "corrects" }, ...content);

// All labels, or those that have the typed text, with the closest first.
function offeredLabels(key) {
  if (!key) {
    const added = [...spellings].filter(([name, label]) => !presentLabels.has(name) && label !== NONE);
    return [...new Set([...firstLabels, ...added.map(([, label]) => label), ...labels])];
  }
  const rank = ([name]) => (name === key ? 0 : name.startsWith(key) ? 1 : 2);
  return [...spellings].filter(([name]) => name.includes(key)).sort((one, other) => rank(one) - rank(other))
    .map(([, label]) => label);
}

function drawButtons(typed) {
  const key = keyOf(typed);
  const keyCap = (at) => (!key && at < LABEL_KEYS ? [" ", element("kbd", {}, `key ${at + 1}`)] : []);
  const buttons = offeredLabels(key).slice(0, key ? FIRST_BUTTONS : MOST_BUTTONS)
    .map((label, at) => labelButton(label, printable(label), ...keyCap(at)));
  if (canBeGiven(typed) && !spellings.has(key)) {
    buttons.push(labelButton(typed, `New label: ${printable(typed)} `, element("kbd", {}, "Shift+Enter")));
  }
  byId("choices").replaceChildren(...buttons);
}

// Says where a label goes, whenever that is more than the picture in view.
function scopeOfLabels() {
  if (isEnlarged()) return rowsOf(shown[cursor]).length > 1 ? "Labels go to the sequence" : "";
  const hidden = ticked.size - cardsOnPage().filter((card) => ticked.has(card)).length;
  if (hidden) return `${thousands(ticked.size)} ticked, ${thousands(hidden)} on other pages`;
  return ticked.size ? `Labels go to the ${thousands(ticked.size)} ticked` : "";
}

let drawnChoices;

// Marks what the chosen cards have. Their tags also get buttons of their own, which are always in sight.
function drawChoices() {
  const state = String([spellings.size, typedLabel()]);
  if (drawnChoices !== state) drawButtons(typedLabel());
  drawnChoices = state;
  const shared = sharedLabels();
  for (const button of [byId("none"), ...byId("choices").children]) {
    const isPressed = String(shared.includes(button.value));
    if (button.ariaPressed !== isPressed) button.ariaPressed = isPressed;
  }
  const tags = data.hasTags ? shared.filter((tag) => tag !== NONE && tag !== UNKNOWN) : [];
  fill(byId("own-tags"), tags, () => labelButton(""), (button, tag) => {
    write(Object.assign(button, { value: tag, title: "Remove this tag", ariaPressed: true }), `${tag} \u00d7`);
  });
  write(byId("scope"), scopeOfLabels());
}
