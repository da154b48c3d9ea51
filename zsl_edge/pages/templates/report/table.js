// The table. Its paths are absolute, so it works wherever the browser saves it.

function csvCell(value) {
  const text = (Array.isArray(value) ? JSON.stringify(value) : String(value ?? ""))
    .replace(/\p{Cs}/gu, escaped).replace(/^[=+\-@\t\r]/, "'$&");
  return /[",;|\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function save() {
  const lines = [...rows.id.keys()].filter(checked).flatMap((row) =>
    tagsIn(checked(row)).map((label) => [pathOf(row), label, rows.time[row], rows.region[row], rows.box[row]]),
  );
  const table = [["source", "label", "time", "region", "box"], ...data.otherExamples, ...lines];
  if (table.length === 1) return;
  const columns = table.slice(1).some(([, , , region, box]) => region || box) ? 5 : 3;
  const text = table.map((line) => line.slice(0, columns).map(csvCell).join(",") + "\r\n").join("");
  const file = new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "corrections.csv" }).click();
}
