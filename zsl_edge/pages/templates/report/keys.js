// Keys.

function actionOfKey({ key, shiftKey, ctrlKey, metaKey, altKey, repeat }) {
  const name = key.toLowerCase(), findLabel = () => byId("label").focus();
  if (altKey) return undefined;
  if (ctrlKey || metaKey) return shiftKey ? undefined : { z: undo, s: ACTIONS.save, a: () => tick(shown) }[name];
  if (name.startsWith("arrow")) {
    const columns = isEnlarged() ? 1 : getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
    const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[name];
    return () => (shiftKey ? tickUpTo : moveTo)(cursor + step);
  }
  const mayRepeat = { pageup: ACTIONS.previous, pagedown: ACTIONS.next, z: undo }[name];
  const once = /^[1-9]$/.test(name) ? () => choose(byId("choices").children[name - 1]?.value) : {
    enter: confirmLabels, 0: giveNone, n: giveNone, delete: uncheck, backspace: uncheck, l: findLabel, "/": findLabel,
    a: ACTIONS["select-page"], " ": () => toggleTick(cursor), escape: isEnlarged() ? toggleEnlarged : () => tick([]),
    v: toggleEnlarged, s: ACTIONS.save,
  }[name];
  return mayRepeat ?? (once && repeat ? () => {} : once); // a key that is held would label pictures unseen
}

function actionInLabelBox({ key, shiftKey, isComposing }) {
  const meant = shiftKey || !typedLabel() ? typedLabel() : byId("choices").firstElementChild?.value;
  return isComposing ? undefined : { Enter: () => choose(meant), Escape: leaveLabelBox }[key];
}

document.onkeydown = (event) => {
  const { target, key } = event;
  let action;
  if (target === byId("label")) action = actionInLabelBox(event);
  else if (target.matches("input, select")) action = { Enter: focusPictures }[key];
  else if (!(target.matches("button, a") && ["Enter", " "].includes(key))) action = actionOfKey(event);
  if (action) {
    event.preventDefault();
    act(action);
  }
};
