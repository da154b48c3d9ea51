// The photos in what was dropped, and why one cannot be sent.

const isPhoto = ({ name, type }) =>
  type.startsWith("image/") || $("files").accept.split(",").some((ending) => name.toLowerCase().endsWith(ending));

// A folder gives its photos, at any depth, without the hidden files and thumbnails that systems keep there.
async function photosIn(entry) {
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))].filter(isPhoto);
  const [reader, entries] = [entry.createReader(), []];
  const some = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch; (batch = await some()).length; ) entries.push(...batch);
  const visible = entries.filter(({ name }) => !/^[.@]/.test(name));
  visible.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
  return (await Promise.all(visible.map((inner) => photosIn(inner).catch(() => [])))).flat();
}

async function filesOf({ items }) {
  const found = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => (item.webkitGetAsEntry()?.isDirectory ? photosIn(item.webkitGetAsEntry()) : item.getAsFile()));
  return (await Promise.all(found)).flat();
}

// Sending such a file would look like a broken connection.
async function faultOf(file) {
  if (file.size > MOST_BYTES) return `It is over the server's limit of ${MOST_BYTES / 1e6} MB.`;
  const gone = "It has been moved, renamed or changed since it was added, or cannot be read. Add it again.";
  // One that has gone may seem empty, and an empty slice is never read.
  return (file.size ? file.slice(0, 1) : file).arrayBuffer().then(() => null, () => gone);
}
