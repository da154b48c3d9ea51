"use strict";
// Labels, file names and errors only ever become text nodes.

const COLOURS = ["#1a5fb4", "#c64600", "#1b7f4b", "#9141ac", "#c01c28", "#00778a", "#865e3c"];
const AT_ONCE = 3;

const $ = (id) => document.getElementById(id);
const REASONS = JSON.parse($("reasons").textContent);
let photos = []; // {file, card, settings}, where the settings are those that it was last sent with
let asked = null; // the latest settings
let senders = 0;

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function readSettings() {
  const text = $("labels").value.trim();
  const labels = text.split(text.includes("\n") ? "\n" : /[,，、]/).map((label) => label.trim());
  return JSON.stringify({ labels: [...new Set(labels.filter(Boolean))], tags: $("tags").checked });
}

async function call(path, body) {
  const token = $("token")?.value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  for (;;) {
    const reply = await fetch(path, { method: body ? "POST" : "GET", headers, body });
    const wait = reply.status === 503 && reply.headers.get("Retry-After");
    if (!wait) return reply;
    await new Promise((resume) => setTimeout(resume, 1000 * wait));
  }
}

async function showServer() {
  const { model, labels } = await (await call("health")).json();
  $("model").textContent = model ?? "";
  if (labels) $("labels").placeholder = `Leave this empty for the server's own ${labels.toLocaleString()}`;
}

// Resolves to the photo's row. Throws if the fault is not this photo's, so that the others would meet it too.
async function classify(file, settings) {
  const { labels, tags } = JSON.parse(settings);
  const form = new FormData();
  for (const label of labels) form.append("label", label);
  form.append("multi_label", tags);
  form.append("image", file);
  const reply = await call("classify", form).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (reply.status === 401) throw new Error("Enter the server's token.");
  const content = await reply.json().catch(() => ({ detail: `The server answered ${reply.status}.` }));
  if (reply.ok) return content[0];
  if (reply.status === 413) return { status: "error", error: content.detail };
  throw new Error(content.detail.includes("no labels") ? "Type some labels first." : content.detail);
}

function line(label, value, colour) {
  const [row, bar] = [element("div", "line"), element("div", "bar")];
  bar.style.width = `${100 * value}%`;
  if (colour) bar.style.setProperty("--colour", colour);
  row.append(element("span", "", label), bar, element("span", "", value.toFixed(2)));
  return row;
}

// A box is in fractions of the upright picture, which is how the browser shows it too.
function box(tag, colour, above) {
  const [frame, name] = [element("div", "box"), element("span", "", tag.label)];
  const [left, top, width, height] = tag.box.map((fraction) => `${100 * fraction}%`);
  Object.assign(frame.style, { left, top, width, height });
  frame.style.setProperty("--colour", colour);
  name.style.top = `${1.45 * above}em`;
  frame.append(name);
  return frame;
}

function show(card, state, answer, details = [], boxes = []) {
  card.className = state;
  card.querySelector(".answer").textContent = answer;
  card.querySelector(".details").replaceChildren(...details);
  for (const old of card.querySelectorAll(".box")) old.remove();
  card.querySelector(".picture")?.append(...boxes);
}

function showRow(card, row) {
  if (row.status === "error") return show(card, "error", "error", [row.error]);
  const colour = (index) => COLOURS[index % COLOURS.length];
  if (row.tags?.length) {
    const corners = row.tags.map((tag) => `${tag.box?.slice(0, 2)}`);
    const above = (index) => corners.slice(0, index).filter((corner) => corner === corners[index]).length;
    const lines = row.tags.map((tag, index) => line(tag.label, tag.fit, colour(index)));
    const boxes = row.tags.flatMap((tag, index) => (tag.box ? [box(tag, colour(index), above(index))] : []));
    return show(card, "ok", row.tags.map((tag) => tag.label).join(", "), lines, boxes);
  }
  const lines = row.top.map(({ label, score }) => line(label, score, label === row.label && colour(0)));
  const fit = element("small", "", `How well any label fits: ${row.fit.toFixed(2)}`);
  const why = row.reason ? [element("div", "reason", REASONS[row.reason])] : [];
  show(card, row.status, row.label ?? "unknown", [...why, ...lines, fit]);
}

async function send() {
  senders += 1;
  for (let photo; asked && (photo = photos.find(({ settings }) => settings !== asked)); ) {
    const settings = (photo.settings = asked);
    try {
      const row = await classify(photo.file, settings);
      if (photo.settings === settings) showRow(photo.card, row);
    } catch (fault) {
      if (photo.settings === settings) photo.settings = null;
      if (asked !== settings) continue;
      asked = null;
      $("message").textContent = fault.message;
    }
  }
  senders -= 1;
}

function refresh() {
  asked = readSettings();
  $("message").textContent = "";
  for (const photo of photos.filter(({ settings }) => settings !== asked)) {
    photo.settings = null;
    show(photo.card, "waiting", "…");
  }
  for (let count = senders; count < AT_ONCE; count += 1) send();
}

function add(files) {
  const added = [...files].map((file) => {
    const card = $("card").content.firstElementChild.cloneNode(true);
    const image = card.querySelector("img");
    image.onerror = () => card.querySelector(".stage").replaceChildren(element("small", "", "No preview"));
    const url = (image.src = URL.createObjectURL(file));
    card.querySelector(".name").textContent = file.name;
    return { file, card, url, settings: null };
  });
  photos.unshift(...added);
  $("photos").prepend(...added.map(({ card }) => card));
  if (added.length) refresh();
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  refresh();
  if (!photos.length) $("message").textContent = "Choose some photos first.";
};
$("labels").onchange = $("tags").onchange = refresh;
$("token")?.addEventListener("change", () => (refresh(), showServer()));
$("files").onchange = ({ target }) => {
  add(target.files);
  target.value = ""; // so that the same photo can be chosen again
};
$("clear").onclick = () => {
  for (const { url } of photos.splice(0)) URL.revokeObjectURL(url);
  $("photos").replaceChildren();
  $("message").textContent = "";
};
document.onpaste = (event) => add(event.clipboardData.files);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") add(event.dataTransfer.files);
};
showServer();
