// Text and elements. Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const thousands = new Intl.NumberFormat("en").format;
const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
const listed = (parts, separator = ", ") => parts.filter(Boolean).join(separator);
const addTo = (counts, key, step) => counts.set(key, (counts.get(key) ?? 0) + step);
const decimal = (thousandths) => (thousandths / 1000).toFixed(2);
const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
const printable = (text) => text.replace(/[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/gu, escaped);

// As name_key in labels/label.py: equal for two spellings of one class.
const keyOf = (label) =>
  label.normalize("NFKC").toLowerCase().replace(/_|(?<=[\p{L}\p{M}\p{N}])-(?=[\p{L}\p{N}])/gu, " ")
    .trim().replace(/\s+/g, " ").replace(/\.$/, "");

function clock(seconds) {
  const text = new Date(Math.round(seconds * 100) * 10).toISOString().slice(14, 22);
  return seconds < 3600 ? text.replace(/^0/, "") : `${Math.floor(seconds / 3600)}:${text}`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const copyOf = (template) => byId(template).content.firstElementChild.cloneNode(true);

// Text that is left alone need not be laid out again.
function write(target, text) {
  const shown = printable(text);
  if (target.textContent !== shown) target.textContent = shown;
}

// Gives `parent` a child for each item, and reuses those that it has.
function fill(parent, items, newChild, update) {
  while (parent.children.length > items.length) parent.lastElementChild.remove();
  while (parent.children.length < items.length) parent.append(newChild());
  [...parent.children].forEach((child, at) => update(child, items[at]));
}

function download(name, type, ...parts) {
  element("a", { href: URL.createObjectURL(new Blob(parts, { type })), download: name }).click();
}
