// The table of corrections. Its paths are absolute, so it works wherever the browser saves it.

function saveTable() {
  // A checked sequence is listed whole. Nothing is learnt from the empty frames, which nobody has vouched for.
  const inChecked = new Set(Object.values(data.sequences).filter((some) => some.some(checked)).flat());
  const lines = allRows.flatMap((row) => {
    const label = checked(row) || (inChecked.has(row) && showsNothing(row) && EMPTY);
    return label ? tagsIn(label).map((tag) => [pathOf(row), tag, rows.time[row], rows.region[row], rows.box[row]]) : [];
  });
  const table = [["source", "label", "time", "region", "box"], ...data.otherExamples, ...lines];
  const columns = table.slice(1).some(([, , , region, box]) => region || box) ? 5 : 3;
  download("corrections.csv", "text/csv", csvOf(table.map((line) => line.slice(0, columns))));
  markSaved();
}

// Whole paths are compared, since every memory card has the same file names.
const placeOf = (source, time = "", box = "") =>
  [source, time && Number(time.replace(",", ".")), box.match(/[\d.e-]+/g)?.map(Number)].join("\0");
const placeOfValues = (...values) => placeOf(...values.map(cellText));

// Gives the rows the labels that the file has for them, and returns what there is to say about it.
async function loadTable(file) {
  const text = await file.text().catch(() => "");
  if (/[\ufffd\0]/.test(text)) return `${file.name} is not UTF-8 text. Save it as "CSV UTF-8", and load it again.`;
  const records = recordsIn(text, ["source", "label"]), bare = records.filter(({ label }) => !label).length;
  const lines = records.filter(({ label }) => label && !isGuess(label));
  if (!lines.length) return `${file.name} has no corrections. It needs the columns "source" and "label".`;

  const rowAt = new Map(allRows.map((row) => [placeOfValues(pathOf(row), rows.time[row], rows.box[row]), row]));
  const examples = new Set(data.otherExamples.map(([path, , time, , box]) => placeOfValues(path, time, box)));
  const given = new Map(), strays = [];
  for (const { source, label, time, box } of lines) {
    const place = placeOf(source, time, box), row = rowAt.get(place);
    if (row !== undefined) given.set(row, [...(given.get(row) ?? []), unescaped(label)]);
    else if (!examples.has(place)) strays.push(source);
  }
  const [twice] = [...given].find(([, names]) => !data.hasTags && new Set(names.map(keyOf)).size > 1) ?? [];
  if (twice !== undefined) return `${file.name} gives ${pathOf(twice)} two labels, so nothing was loaded.`;

  const known = spellings.size;
  const answers = [...given].map(([row, names]) => [row, joined(new Set(names.map(spelt)))]);
  const added = [...spellings.values()].slice(known); // a slip of the keys, or a spreadsheet's 7 for 007
  const replaced = answers.filter(([row, label]) => checked(row) && checked(row) !== label).length;
  if (answers.length) correct(answers);
  if (answers.length && allRows.every((row) => given.has(row) || !checked(row))) markSaved(); // that file has all
  return listed([
    `Loaded ${counted(answers.length, "row")} from ${file.name}.`,
    replaced && `That changed ${counted(replaced, "checked row")}, which Undo brings back.`,
    added.length && `It has ${counted(added.length, "new label")}, such as ${added[0]}.`,
    bare && `Left out ${counted(bare, "line")} with no label.`,
    strays.length && `Left out ${counted(strays.length, "line")} for pictures that are not in this report, ` +
      `such as ${strays[0]}.`,
  ], " ");
}
