// The cameras of the set-up page: their pictures, their regions, and the trial of a new region.

const POLL_SECONDS = 0.5;
const LEAST_DRAG = 12; // in pixels; less is a click

function place(box, [left, top, width, height]) {
  for (const [side, share] of Object.entries({ left, top, width, height })) box.style[side] = `${100 * share}%`;
}

// Resolves to whether the file was taken.
async function reloadFile(button) {
  const message = button.closest(".reloading").querySelector(".message");
  say(message, "Reading the file…");
  return ask("reload", { method: "POST" }).then(
    () => (say(message, "The file is in use."), true),
    (fault) => (say(message, `Nothing has changed.\n${fault.message}`, true), false),
  );
}

class CameraPanel {
  root = fromTemplate("camera");
  views = new Map(); // by their names and labels
  trials = 0; // under way

  constructor(name) {
    this.name = name;
    this.part = (name) => this.root.querySelector(`.${name}`);
    [this.stage, this.form] = [this.part("stage"), this.part("trial")];
    this.root.querySelector("h2").textContent = name;
    this.stage.onpointerdown = (event) => this.drag(event);
    this.part("new").onclick = () => this.open([0.25, 0.25, 0.5, 0.5]);
    this.part("close").onclick = () => (this.form.hidden = this.part("draft").hidden = true);
    this.part("copy").onclick = () => this.copy();
    this.part("reload").onclick = ({ target }) => this.reload(target);
    this.form.onchange = () => this.try();
    this.form.onsubmit = (event) => (event.preventDefault(), this.try());
  }

  async update({ picture, views }) {
    const keys = views.map(({ name, labels }) => JSON.stringify([name, labels]));
    if (`${keys}` !== `${[...this.views.keys()]}`) {
      this.views = new Map(keys.map((key, index) => [key, this.views.get(key) ?? new ViewPanel(views[index])]));
      this.part("views").replaceChildren(...[...this.views.values()].map(({ root }) => root));
    }
    for (const box of this.stage.querySelectorAll(".box:not(.draft)")) box.remove();
    for (const view of views.filter(({ box }) => box)) {
      const box = this.stage.appendChild(element("div", "box"));
      box.append(element("span", "", `${view.region ?? this.name}: ${stateName(view)}`));
      place(box, view.box);
    }
    const updates = keys.map((key, index) => this.views.get(key).update(views[index]));
    await Promise.allSettled([...updates, this.showPicture(picture)]);
  }

  async showPicture(picture) {
    this.part("new").disabled = !picture;
    if (!picture || picture === this.picture) return;
    await load(this.stage.querySelector("img"), query("picture", { camera: this.name }));
    [this.picture, this.stage.hidden] = [picture, false];
    if (this.tried && !this.form.hidden && !this.trials) this.try(this.tried);
  }

  drag(start) {
    if (start.button || !start.isPrimary) return;
    const [stage, draft] = [this.stage, this.part("draft")];
    const shares = ({ clientX, clientY }) => {
      const { left, top, width, height } = stage.getBoundingClientRect();
      return [(clientX - left) / width, (clientY - top) / height].map((one) => Math.round(100 * Math.min(1, Math.max(0, one))));
    };
    const [x, y] = shares(start);
    let box = null;
    stage.setPointerCapture(start.pointerId);
    stage.onpointermove = (event) => {
      const [toX, toY] = shares(event);
      if (Math.min(Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)) < LEAST_DRAG) return;
      box = [Math.min(x, toX), Math.min(y, toY), Math.abs(toX - x), Math.abs(toY - y)].map((one) => one / 100);
      place(draft, box);
      draft.hidden = false;
    };
    stage.onlostpointercapture = () => {
      stage.onpointermove = null;
      if (box) this.open(box);
    };
  }

  open(box) {
    this.form.elements.box.value = box.join(", ");
    this.form.hidden = this.part("draft").hidden = false;
    place(this.part("draft"), box);
    this.try();
  }

  typed() {
    const { region, box, labels } = Object.fromEntries(new FormData(this.form));
    return { camera: this.name, region, box, labels: labels.split(/[,，、]/).map((one) => one.trim()).filter(Boolean) };
  }

  // What was last tried is tried again on each new picture.
  async try(body = this.typed()) {
    const [lines, isRepeat] = [this.part("lines"), body === this.tried];
    const show = (answer, why, hasFailed) => (say(this.part("verdict"), answer), say(this.part("why"), why, hasFailed));
    this.tried = body;
    if (!isRepeat) lines.hidden = this.part("copy").disabled = true;
    if (!body.labels.length) return show("", "Type the labels to try on it.");
    if (!isRepeat) show("…", "");
    this.trials += 1;
    const trial = await ask("try", { body }).catch((fault) => ({ fault }));
    this.trials -= 1;
    if (this.tried !== body) return;
    if (trial.fault) return show("", trial.fault.message, true);
    const scores = trial.row.top.map(({ label, score }) => `${label} ${percent(score)}`).join(", ");
    show(verdict(trial.row), `${REASONS[trial.row.reason] ?? ""} Scores: ${scores}.`);
    say(lines.querySelector("p"), trial.where);
    say(lines.querySelector("pre"), trial.lines);
    place(this.part("draft"), trial.row.box);
    lines.hidden = this.part("copy").disabled = false;
  }

  // The newer clipboard call is missing from a page that another machine serves without TLS.
  copy() {
    const text = this.form.querySelector("pre").textContent;
    const fill = (event) => (event.preventDefault(), event.clipboardData.setData("text/plain", text));
    getSelection().selectAllChildren(this.form.querySelector("pre"));
    document.addEventListener("copy", fill, { once: true });
    say(this.part("message"), document.execCommand("copy") ? "Copied." : "Copy the selected lines.");
  }

  async reload(button) {
    if (!(await reloadFile(button))) return;
    const { views = [] } = (await ask("cameras")).find(({ name }) => name === this.name) ?? {};
    const isThere = views.some(({ region }) => region === this.typed().region.trim());
    say(this.part("message"), isThere ? "" : "The file does not have this region yet. Paste the lines, and save it.");
    if (isThere) this.part("close").click();
  }
}

async function follow() {
  let panels = new Map();
  for (; ; await pause(POLL_SECONDS)) {
    if (document.hidden) continue;
    const cameras = await ask("cameras").catch((fault) => void notify(fault.message));
    if (!cameras) continue;
    if (`${cameras.map(({ name }) => name)}` !== `${[...panels.keys()]}`) {
      panels = new Map(cameras.map(({ name }) => [name, panels.get(name) ?? new CameraPanel(name)]));
      $("cameras").replaceChildren(...[...panels.values()].map(({ root }) => root));
    }
    await Promise.all(cameras.map((camera) => panels.get(camera.name).update(camera)));
  }
}

document.querySelector(".reload").onclick = ({ target }) => reloadFile(target);
follow();
