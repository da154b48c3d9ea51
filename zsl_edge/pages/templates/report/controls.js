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
