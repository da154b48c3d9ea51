// The report's gallery. review/gallery.py writes its data. Users' text reaches the page only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { rows, labels } = data;
const NONE = "(none)", UNKNOWN = "(unknown)", EMPTY = "(empty)";
const PAGE_SIZE = 60, LABEL_BUTTONS = 18, LABEL_KEYS = 9;

const pathOf = (row) => data.folders[rows.folder[row]] + rows.name[row];
// Several tags are one label here, with a line for each, in a fixed order.
const joined = (tags) => [...tags].sort().join("\n");
const tagsIn = (label) => (data.hasTags ? label.split("\n") : [label]);
const inOneLine = (label) => tagsIn(label).join(", ");
const predicted = (row) =>
  rows.tags[row] ? joined(rows.tags[row].map(([label]) => labels[label])) : labels[rows.label[row]] ?? UNKNOWN;
const sureness = (row) =>
  rows.tags[row]?.reduce((all, [, fit]) => (all * fit) / 1000, 1e6) ?? rows.score[row] * rows.fit[row];
const doubtOf = (row) => (rows.label[row] < 0 ? 1000 * rows.fit[row] : 1e6 - sureness(row));
const thousands = (number) => number.toLocaleString("en");
const escaped = (character) => "\\u" + character.charCodeAt(0).toString(16).padStart(4, "0");
const printable = (text) => text.replace(/[\p{Cc}\p{Cs}\u2028-\u202e\u2066-\u2069]/gu, escaped);

// As name_key in labels/label.py: equal for two spellings of one class.
const keyOf = (label) =>
  label.normalize("NFKC").toLowerCase().replace(/_|(?<=[\p{L}\p{M}\p{N}])-(?=[\p{L}\p{N}])/gu, " ")
    .trim().replace(/\s+/g, " ").replace(/\.$/, "");

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
