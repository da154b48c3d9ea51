// One view on the set-up page: its state, and its frames with a button for each label.
// Cards move only when the user asks, since a click on the wrong one would teach something false.

const REASONS = JSON.parse($("reasons").textContent);
const NONE = "(none)";
const MOST_BUTTONS = 8;

const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);
const query = (path, values) => `${path}?${new URLSearchParams(values)}`;
const percent = (share) => `${Math.round(100 * share)}%`;

function moment(captured) {
  const date = new Date(captured);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
}

function say(place, text, hasFailed = false) {
  if (place.textContent !== text) place.textContent = text;
  place.classList.toggle("failed", hasFailed);
}

// Resolves once the picture is on show.
async function load(image, path) {
  const [old, blob] = [image.src, await ask(path)];
  image.src = URL.createObjectURL(blob);
  await image.decode().catch(() => {});
  URL.revokeObjectURL(old);
}

function verdict(row) {
  if (row.tags?.length) return row.tags.map((tag) => tag.label).join(", ");
  if (row.label) return `${row.label}, ${percent(row.score * row.fit)}`;
  return row.reason === "unsure" ? `unsure: ${row.top[0].label}?` : row.reason;
}

function stateName({ labels, state: { is_online, value, tags } }) {
  if (!is_online) return "offline";
  return labels.length ? (tags.join(", ") || value) ?? "no state yet" : "no labels yet";
}

function stateReason({ labels, state: { is_online, error, value, since, reason } }) {
  if (!is_online) return error ? `The camera has failed: ${error}` : "Waiting for the camera.";
  if (!labels.length) return "Drag a rectangle around what is to be watched.";
  if (reason) {
    const cause = reason === "blank" ? REASONS.blank : "The latest frame is not clear.";
    return `${cause} ${value ? "The last state is kept." : "If you can tell, click the right label."}`;
  }
  return `${REASONS[value] ?? "The latest frame shows it clearly."} Since ${moment(since)}.`;
}

class ViewPanel {
  root = fromTemplate("view");
  cards = new Map(); // by the frame's id
  taught = new Map(); // the labels of the frames that are examples

  constructor(view) {
    this.view = view;
    this.part = (name) => this.root.querySelector(`.${name}`);
    this.now = this.card();
    this.now.classList.add("now");
    this.now.querySelector(".when").textContent = "Now";
    this.part("name").textContent = view.region ?? "";
    this.part("newer").onclick = () => this.showCards(true);
  }

  async update(view) {
    this.view = view;
    say(this.part("state"), stateName(view));
    say(this.part("why"), stateReason(view));
    if (!view.labels.length) return;
    if (view.now && view.now !== this.now.dataset.id) await this.showFrame(this.now, view.now);
    if (view.row) say(this.now.querySelector(".guess"), verdict(view.row));
    if (!this.cards.size) await this.showCards(true);
    const newer = view.kept.filter((id) => !this.cards.has(id) && !this.taught.has(id)).length;
    Object.assign(this.part("newer"), { hidden: !newer, textContent: `Show ${counted(newer, "newer frame")}` });
  }

  card() {
    const [card, { labels }] = [fromTemplate("card"), this.view];
    const buttons = [...(labels.length > MOST_BUTTONS ? [] : labels), NONE].map((label) => {
      const button = element("button", "", label === NONE ? "none of these" : label);
      return Object.assign(button, { value: label, onclick: () => this.toggle(card.dataset.id, label) });
    });
    if (labels.length > MOST_BUTTONS) {
      const list = element("select");
      list.append(new Option("Choose a label", ""), ...labels.map((label) => new Option(label, label)));
      list.onchange = () => (this.toggle(card.dataset.id, list.value), (list.value = ""));
      buttons.unshift(list);
    }
    card.querySelector(".choices").append(...buttons);
    return card;
  }

  // A click teaches the frame that is seen, so the id changes only with the picture.
  async showFrame(card, id) {
    await load(card.querySelector("img"), query("frame", { view: this.view.name, id }));
    card.dataset.id = id;
    this.mark(card);
  }

  mark(card) {
    const labels = this.taught.get(card.dataset.id) ?? [];
    card.classList.toggle("taught", labels.length > 0);
    for (const button of card.querySelectorAll("button")) button.setAttribute("aria-pressed", labels.includes(button.value));
  }

  // Unless they are sorted, those on show keep their places, and only new examples are added.
  async showCards(sorts) {
    const listed = await ask(query("frames", { view: this.view.name }));
    this.taught = new Map(listed.filter(({ taught }) => taught.length).map(({ id, taught }) => [id, taught]));
    const [old, loading] = [this.cards, []];
    this.cards = new Map(sorts ? [] : old);
    for (const { id, captured, row, taught } of listed) {
      if (!(sorts || old.has(id) || taught.length)) continue;
      const card = old.get(id) ?? this.card();
      if (!old.has(id)) loading.push(this.showFrame(card, id));
      card.querySelector(".when").textContent = moment(captured);
      card.querySelector(".guess").textContent = row ? verdict(row) : `Example: ${taught.join(", ")}`;
      this.cards.set(id, card);
    }
    const [list, cards] = [this.part("cards"), [...(this.view.now ? [this.now] : []), ...this.cards.values()]];
    if (sorts) list.replaceChildren(...cards);
    else list.append(...cards.filter((card) => !card.isConnected));
    cards.forEach((card) => this.mark(card));
    await Promise.allSettled(loading);
  }

  toggle(id, label) {
    const before = this.taught.get(id) ?? [];
    const others = this.view.gives_tags && label !== NONE ? before.filter((one) => one !== NONE) : [];
    const after = before.includes(label) ? before.filter((one) => one !== label) : [...others, label];
    if (id && label) this.teach(id, after, before);
  }

  async teach(id, labels, before) {
    const [message, undo] = [this.part("message"), this.part("undo")];
    say(message, "Learning…");
    undo.hidden = true;
    try {
      await ask("teach", { body: { view: this.view.name, id, labels } });
      await this.showCards(false);
      say(message, labels.length ? `Taught as ${labels.join(", ")}.` : "It is no longer an example.");
      Object.assign(undo, { hidden: !before, onclick: () => this.teach(id, before) });
    } catch (fault) {
      say(message, fault.message, true);
    }
  }
}
