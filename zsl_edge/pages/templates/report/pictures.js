// A row's picture, small or large, and the boxes on it.

const thumbnailOf = (row) => element("img", { src: rows.thumbnail[row], alt: "" });
// What a thumbnail shows of the whole picture. Of a detector's box, only the original tells.
const partInThumbnail = (row) => (rows.box[row] && data.leastCrop ? undefined : rows.box[row] ?? [0, 0, 1, 1]);

function boxOn(part, box, label = "") {
  const made = element("i", { className: "box" }, ...(label ? [element("span", {}, printable(label))] : []));
  ["left", "top", "width", "height"].forEach((side, at) => {
    made.style[side] = `${(100 * (box[at] - (at < 2 ? part[at] : 0))) / part[2 + (at % 2)]}%`;
  });
  return made;
}

const motionBoxOf = (row, part) => (part && rows.moved[row] ? [boxOn(part, rows.moved[row])] : []);

// Only of the tags that the row still has. The best comes last, and so lies on top.
function tagBoxesOf(row, part) {
  const kept = tagsIn(labelOf(row));
  return (rows.tags[row] ?? []).filter(([label, , box]) => part && box && kept.includes(labels[label]))
    .map(([label, , box]) => boxOn(part, box, labels[label])).reverse();
}

function smallPicture(row) {
  const holder = element("div", { className: "picture" });
  const show = (picture, part) => holder.append(picture, ...motionBoxOf(row, part));
  if (rows.thumbnail[row]) show(thumbnailOf(row), partInThumbnail(row));
  else {
    readOriginal(holder, row, () => ({ width: 256, height: 256 }), (original) =>
      show(original?.canvas ?? "The file is not there, or this browser cannot show it", original?.part),
    );
  }
  return holder;
}

function largeSize(width, height) {
  const scale = Math.min(1, 2000 / Math.max(width, height));
  return { width: Math.ceil(width * scale), height: Math.ceil(height * scale) };
}

// Returns a function that draws the boxes again.
function showLargePicture(parent, row) {
  const holder = element("div", { className: "picture" }), boxes = element("div");
  let part;
  const drawBoxes = () => boxes.replaceChildren(...motionBoxOf(row, part), ...tagBoxesOf(row, part));
  parent.replaceChildren(holder);
  readOriginal(holder, row, largeSize, (original) => {
    if (original) {
      holder.style.setProperty("--shape", original.canvas.width / original.canvas.height);
      holder.append(original.canvas, boxes);
    } else {
      if (rows.thumbnail[row]) holder.append(thumbnailOf(row), boxes);
      holder.after(copyOf("no-original"));
    }
    part = original?.part ?? partInThumbnail(row);
    drawBoxes();
  }, true);
  return drawBoxes;
}
