// CSV as spreadsheets write and read it.

// A leading quote keeps a spreadsheet from taking the cell for a formula.
const cellText = (value) =>
  (Array.isArray(value) ? JSON.stringify(value) : String(value ?? ""))
    .replace(/\p{Cs}/gu, escaped).replace(/^[=+\-@\t\r]/, "'$&");
const unescaped = (cell) => cell.replace(/^'(?=[=+\-@\t\r])/, "");

function csvOf(table) {
  const quoted = (text) => (/[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const text = table.map((line) => line.map(cellText).map(quoted).join(",") + "\r\n").join("");
  return /[^\0-\x7f]/.test(text) ? "\ufeff" + text : text; // without the mark, Excel misreads UTF-8
}

function tableIn(text, separator) {
  const cell = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const table = [[]];
  for (const [, quoted, plain, end] of text.matchAll(cell)) {
    table.at(-1).push((quoted?.replaceAll('""', '"') ?? plain).trim());
    if (end !== separator) table.push([]);
  }
  return table.filter((line) => line.some(Boolean));
}

// The lines below the header, as objects. There are none unless some line has all the `needed` headings.
function recordsIn(text, needed) {
  for (const separator of ",;\t") {
    const table = tableIn(text, separator);
    const top = table.findIndex((line) => needed.every((name) => line.some((cell) => cell.toLowerCase() === name)));
    if (top < 0) continue;
    const names = table[top].map((name) => name.toLowerCase());
    return table.slice(top + 1).map((line) => Object.fromEntries(names.map((name, at) => [name, line[at] ?? ""])));
  }
  return [];
}
