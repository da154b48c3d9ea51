// How a photo's card shows its row. Labels, file names and errors only ever become text nodes.

const { REASONS, MOST_BYTES } = JSON.parse($("given").textContent);
const COLOURS = ["#1a5fb4", "#c64600", "#1b7f4b", "#9141ac", "#c01c28", "#00778a", "#865e3c"];

const colour = (index) => COLOURS[index % COLOURS.length];

function line(label, value, colour) {
  const [row, bar] = [element("div", "line"), element("div", "bar")];
  bar.style.width = `${100 * value}%`;
  if (colour) bar.style.setProperty("--colour", colour);
  row.append(element("span", "", label), bar, element("span", "", value.toFixed(2)));
  return row;
}

// A box is in fractions of the upright picture, as the server has drawn it.
function box(tag, colour, above) {
  const [frame, name] = [element("div", "box"), element("span", "", tag.label)];
  const [left, top, width, height] = tag.box.map((fraction) => `${100 * fraction}%`);
  Object.assign(frame.style, { left, top, width, height });
  frame.style.setProperty("--colour", colour);
  name.style.top = `${1.45 * above}em`;
  frame.append(name);
  return frame;
}

function boxesOf(tags) {
  const corners = tags.map((tag) => `${tag.box?.slice(0, 2)}`);
  const above = (index) => corners.slice(0, index).filter((corner) => corner === corners[index]).length;
  return tags.flatMap((tag, index) => (tag.box ? [box(tag, colour(index), above(index))] : []));
}

function show(card, state, answer, details = [], boxes = []) {
  card.className = state;
  card.querySelector(".answer").textContent = answer;
  card.querySelector(".details").replaceChildren(...details);
  for (const old of card.querySelectorAll(".box")) old.remove();
  card.querySelector(".picture").append(...boxes);
}

// The figure that fell short, with as many digits as it takes to show that.
function whyUnknown({ reason, top, score, fit, tags }, settings) {
  const below = (value, least) => {
    const digits = [2, 3, 4].find((count) => value.toFixed(count) !== least.toFixed(count)) ?? 6;
    return `${value.toFixed(digits)}, and ${least.toFixed(digits)} is needed.`;
  };
  const nearest = `“${top[0].label}”`;
  if (reason !== "unsure") {
    return `${nearest} is only the nearest of the labels. The best fit is ${below(fit, settings.threshold)}`;
  }
  return `The confidence in ${nearest} is ${below(tags ? fit : score * fit, settings.min_confidence)}`;
}

function showRow(card, row, settings) {
  if (row.status === "error") return show(card, "error", "error", [row.error]);
  const caption = (text) => element("small", "caption", text);
  const why = row.reason ? [element("div", "reason", `${REASONS[row.reason]} ${whyUnknown(row, settings)}`)] : [];
  if (row.tags) {
    const lines = row.tags.length
      ? row.tags.map((tag, index) => line(tag.label, tag.fit, colour(index)))
      : row.top.map(({ label, score }) => line(label, score));
    const details = [...why, caption("Fit: how well each label suits the photo"), ...lines];
    return show(card, row.status, row.tags.map((tag) => tag.label).join(", ") || "unknown", details, boxesOf(row.tags));
  }
  show(card, row.status, row.label ?? "unknown", [
    ...why,
    caption("Fit: how well a label suits the photo"),
    line(row.label ?? "at best", row.fit, row.label && colour(0)),
    caption("Score: how the labels compare with each other"),
    ...row.top.map(({ label, score }) => line(label, score, label === row.label && colour(0))),
  ]);
}
