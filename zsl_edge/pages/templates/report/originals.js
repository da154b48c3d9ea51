// Reads a row's picture from its file.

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

// A canvas of the size that `sizeFor` gives, and the part of the whole picture that it shows, in fractions.
async function originalOf(row, sizeFor) {
  const [source, width, height] = await openPicture(row);
  if (!width) throw new Error("only the sound can be played");
  const part = cropOf(row, width, height);
  const canvas = element("canvas", sizeFor(part[2], part[3]));
  const context = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  context.drawImage(source, ...part, 0, 0, canvas.width, canvas.height);
  return { canvas, part: part.map((value, at) => value / (at % 2 ? height : width)) };
}

// One at a time, since there is one player, and a page of decoded photos would take gigabytes.
const waiting = [];
let isReading = false;

// Calls `show` with the original, or with nothing if it cannot be had, unless `holder` has left the page by then.
async function readOriginal(holder, row, sizeFor, show, isUrgent = false) {
  waiting[isUrgent ? "unshift" : "push"]({ holder, row, sizeFor, show });
  if (isReading) return;
  isReading = true;
  await null; // the caller has yet to put `holder` on the page
  while (waiting.length) {
    const next = waiting.shift();
    if (next.holder.isConnected) next.show(await originalOf(next.row, next.sizeFor).catch(() => undefined));
  }
  isReading = false;
}
