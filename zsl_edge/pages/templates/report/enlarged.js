// The enlarged picture. It borrows the page's bar of buttons, so all of them work there too.

let enlarged; // { card, row, drawBoxes }, where `row` is the one of the card's sequence that is on view

function toggleEnlarged() {
  if (isEnlarged()) byId("large").close();
  else if (shown.length) byId("large").showModal();
}

function showRow(card, row) {
  enlarged = { card, row, drawBoxes: showLargePicture(byId("view"), row) };
}

function newFrame(card, row) {
  const frame = element("button", { onclick: () => showRow(card, row) }, smallPicture(row), element("small"));
  return Object.assign(frame, { title: printable(rows.name[row]) });
}

function drawEnlarged() {
  const home = byId(isEnlarged() ? "large" : "actions-home"), card = shown[cursor];
  if (byId("actions").parentElement !== home) home.append(byId("actions"));
  if (!isEnlarged()) {
    enlarged = undefined;
    return;
  }
  const frames = rowsOf(card).length > 1 ? rowsOf(card) : [];
  if (enlarged?.card !== card) {
    byId("frames").replaceChildren(...frames.map((row) => newFrame(card, row)));
    showRow(card, card);
  }
  const { row, drawBoxes } = enlarged, { label, sequence, reason, alternative, figures, name, taken } = captionOf(row);
  drawBoxes();
  frames.forEach((frame, at) => {
    byId("frames").children[at].ariaPressed = frame === row;
    write(byId("frames").children[at].lastElementChild, frameLabelOf(frame));
  });
  markState(byId("caption"), row);
  write(byId("caption").querySelector("b"), label);
  const parts = !data.hasTags && `score ${decimal(rows.score[row])}, fit ${decimal(rows.fit[row])}`;
  const details = [sequence, reason, alternative, figures, parts, name, taken, data.folders[rows.folder[row]]];
  write(byId("caption").querySelector("small"), listed(details, " \u00b7 "));
  const position = `${thousands(cursor + 1)} of ${thousands(shown.length)}`;
  write(byId("position"), listed([position, ticked.has(card) && "ticked"]));
  byId("back").disabled = cursor === 0;
  byId("forward").disabled = cursor === shown.length - 1;
}
