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
