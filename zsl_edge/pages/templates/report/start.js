// Joins the menus and fields to the page, and draws it for the first time.

for (const menu of ["filter", "order", "grouped"].map(byId)) {
  let byKeys = false;
  menu.onkeydown = () => (byKeys = true);
  menu.onblur = menu.onpointerdown = () => (byKeys = false);
  menu.onchange = () => {
    applyFilter();
    if (!byKeys) focusPictures();
  };
}
byId("search").oninput = applyFilter;
byId("label").oninput = drawChoices;
byId("page").onchange = () => act(() => moveTo((Math.floor(byId("page").value) - 1) * PAGE_SIZE));
byId("large").onclose = draw;
byId("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (file) write(byId("notice"), await loadTable(file));
  target.value = ""; // so that the same file can be chosen again
  draw();
};
window.onbeforeunload = (event) => {
  if (!canStore && allRows.some(isUnsaved)) event.preventDefault();
};
window.onstorage = () => act(restore); // another tab has made a correction

restore();
applyFilter();
