// What a user can do, and the drawing that follows it.

let countedAt; // the figures take a pass over every row, so they are drawn only after a change

function draw() {
  const state = String([revision, isGrouped]);
  if (countedAt !== state) drawCounts();
  countedAt = state;
  drawCards();
  drawEnlarged();
  drawChoices();
}

const focusPictures = () => byId(isEnlarged() ? "large" : "cards").focus({ preventScroll: true });

// Does something, and then shows how things stand.
function act(action) {
  const before = String([cursor, isEnlarged()]);
  action();
  draw();
  if (before !== String([cursor, isEnlarged()]) && !isEnlarged()) revealCursor();
}

function applyFilter() {
  isGrouped = hasSequences && byId("grouped").checked;
  showOnly(byId("filter").value || "all", byId("order").value, byId("search").value);
  draw();
}

function leaveLabelBox() {
  byId("label").value = "";
  focusPictures();
}

function choose(label) {
  if (!label || !canBeGiven(label)) return;
  giveLabel(spelt(label));
  leaveLabelBox();
}

const ACTIONS = {
  confirm: confirmLabels,
  none: giveNone,
  clear: uncheck,
  undo,
  enlarge: toggleEnlarged,
  close: toggleEnlarged,
  back: () => moveTo(cursor - 1),
  forward: () => moveTo(cursor + 1),
  previous: () => moveTo((pageOf(cursor) - 1) * PAGE_SIZE),
  next: () => moveTo((pageOf(cursor) + 1) * PAGE_SIZE),
  "select-page": () => tick([...ticked, ...cardsOnPage()]),
  "select-all": () => tick(ticked.size ? [] : shown),
  save: () => byId("save").disabled || saveTable(),
  load: () => byId("file").click(),
  "save-page": () => downloadPage(correctionsHere()),
  "take-up": takeUpOtherJob,
};
