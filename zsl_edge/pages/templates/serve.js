// The form, and the sending of the photos. Each press of Classify, or change to the form, starts a new run.

const AT_ONCE = 3;
const LABELS_LISTED = 20;
const SLIDERS = ["threshold", "min_confidence"];
const ONE_PHOTOS_FAULTS = [0, 408, 413]; // a broken connection, too slow and too large

let photos = []; // {file, card, url, isDrawn, run, sending}, with the run and the AbortController that it was last sent with
let server = {}; // its latest /health
let chosen = {}; // the settings that the user has changed
let run = null; // {fields, senders}

// A line with a tab is a name and its description, as pasted from a spreadsheet.
function typedLabels() {
  const split = (line) => [...line.matchAll(/\s*["“]([^"”]+)["”]\s*(?=[,;，、；]|$)|[^,;，、；]+/g)];
  const labelsOn = (line) => (line.includes("\t") ? [line] : split(line).map(([plain, quoted]) => quoted ?? plain));
  const labels = $("labels").value.split("\n").flatMap((line) => labelsOn(line.trim()));
  return [...new Set(labels.map((label) => label.trim()).filter(Boolean))];
}

function showForm() {
  const [labels, settings] = [typedLabels(), { ...server, ...chosen }];
  const names = labels.slice(0, LABELS_LISTED).map((label) => element("span", "", label.split("\t")[0]));
  if (labels.length > LABELS_LISTED) names.push("…");
  $("read").replaceChildren(...(labels.length ? [`${counted(labels.length, "label")}: `, ...names] : []));
  $("labels").placeholder = server.labels
    ? `Leave this empty for the server's own ${counted(server.labels, "label")}`
    : "cat, dog, bicycle";
  $("model").textContent = server.model ?? "";
  $("multi_label").checked = settings.multi_label;
  $("defaults").hidden = !Object.keys(chosen).length;
  for (const name of SLIDERS) {
    Object.assign($(name), { value: settings[name], disabled: server.closed_set ?? true });
    const shown = server.closed_set ? "off: this server always picks a label" : settings[name]?.toFixed(2);
    document.querySelector(`output[for=${name}]`).value = shown ?? "";
  }
}

function report({ message }) {
  $("message").textContent = message.includes("no labels") ? "Type some labels first." : message;
}

async function askAboutServer() {
  server = await ask("health");
  showForm();
}

// Resolves to the photo's row. Throws if the fault is not this photo's, so that the others would meet it too.
async function classify({ file, card, isDrawn }, fields, signal) {
  const error = await faultOf(file);
  if (error) return { status: "error", error };
  const body = new FormData();
  for (const field of [...fields, ["preview", !isDrawn], ["image", file]]) body.append(...field);
  const onProgress = (value) => {
    const text = value < 1 ? `Uploading, ${Math.floor(100 * value)}%` : "Classifying…";
    show(card, "waiting", text, value < 1 ? [Object.assign(element("progress"), { value })] : []);
  };
  try {
    const [row] = await ask("classify", { body, onProgress, signal });
    await askAboutServer(); // it may have been restarted with other settings
    return row;
  } catch (fault) {
    if (!ONE_PHOTOS_FAULTS.includes(fault.status)) throw fault;
    return { status: "error", error: (await faultOf(file)) ?? fault.message };
  }
}

async function send(own) {
  own.senders += 1;
  for (let photo; own === run && (photo = photos.find(({ run }) => run !== own)); ) {
    const { signal } = Object.assign(photo, { run, sending: new AbortController() }).sending;
    try {
      const row = await classify(photo, own.fields, signal);
      signal.throwIfAborted();
      // Browsers cannot show every format, and turn some otherwise than the server does.
      if (row.snapshot) photo.card.querySelector("img").src = row.snapshot;
      photo.isDrawn ||= Boolean(row.snapshot);
      showRow(photo.card, row, { ...server, ...chosen });
    } catch (fault) {
      if (signal.aborted) continue;
      restart(null, "Not classified");
      report(fault);
    }
  }
  own.senders -= 1;
}

function restart(fields, state) {
  run = fields && { fields, senders: 0 };
  for (const { card, sending } of photos) {
    sending?.abort();
    show(card, "waiting", state);
  }
}

// Sends all photos, or only the new ones if the others' answers still stand.
function refresh(onlyNew) {
  const fields = [...typedLabels().map((label) => ["label", label]), ...Object.entries(chosen)];
  if (!onlyNew || JSON.stringify(fields) !== JSON.stringify(run?.fields)) restart(fields, "Waiting…");
  $("message").textContent = "";
  showForm();
  for (let count = run.senders; count < AT_ONCE; count += 1) send(run);
}

function add(files) {
  const added = [...files].map((file) => {
    const card = $("card").content.firstElementChild.cloneNode(true);
    const image = card.querySelector("img");
    const photo = { file, card, url: (image.src = URL.createObjectURL(file)) };
    image.onload = image.onerror = ({ type }) => (image.style.visibility = type === "load" ? "" : "hidden");
    card.querySelector(".name").textContent = file.name;
    card.querySelector(".remove").onclick = () => remove([photo]);
    show(card, "waiting", "Waiting…");
    return photo;
  });
  photos = [...added, ...photos];
  for (const { card } of added.reverse()) $("photos").prepend(card);
  if (added.length) refresh(true);
}

function remove(some) {
  const gone = new Set(some);
  photos = photos.filter((photo) => !gone.has(photo));
  for (const { card, url, sending } of gone) {
    sending?.abort();
    card.remove();
    URL.revokeObjectURL(url);
  }
  $("message").textContent = "";
}

$("form").onsubmit = (event) => {
  event.preventDefault();
  refresh(false);
  askAboutServer().catch(report);
  if (!photos.length) $("message").textContent = "Choose some photos first.";
};
$("labels").oninput = showForm;
$("labels").onchange = () => refresh(true);
$("multi_label").onchange = ({ target }) => {
  chosen.multi_label = target.checked;
  refresh(true);
};
for (const name of SLIDERS) {
  $(name).oninput = ({ target }) => {
    // Both are sent, since the server's default for one may follow the other.
    for (const other of SLIDERS) chosen[other] ??= server[other];
    chosen[name] = target.valueAsNumber;
    showForm();
  };
  $(name).onchange = () => refresh(true);
}
$("defaults").onclick = () => {
  chosen = {};
  refresh(true);
};
$("clear").onclick = () => remove(photos);
$("files").onchange = ({ target }) => {
  add(target.files);
  target.value = ""; // so that the same photo can be chosen again
};
document.onpaste = (event) => add(event.clipboardData.files);
document.ondragover = document.ondragleave = document.ondrop = async (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  const files = await filesOf(event.dataTransfer).catch(() => []);
  add(files);
  if (!files.length) $("message").textContent = "That holds no photo that can be read.";
};
showForm();
askAboutServer().catch(report);
