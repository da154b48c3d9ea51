// Clicks and taps.

let ticksBeforeClick = []; // the first half of a double click must not count

function clickCard(card, { target, detail, shiftKey, ctrlKey, metaKey }) {
  const place = pageOf(cursor) * PAGE_SIZE + [...byId("cards").children].indexOf(card);
  const isTick = target.closest(".tick"), adds = ctrlKey || metaKey;
  if (target.closest(".magnify")) {
    moveTo(place);
    toggleEnlarged();
  } else if (shiftKey) tickUpTo(place);
  else if (detail === 2 && !isTick && place === cursor) {
    tick(ticksBeforeClick);
    toggleEnlarged();
  } else {
    ticksBeforeClick = [...ticked];
    if (adds && !ticked.size && place !== cursor) ticked.add(shown[cursor]);
    // Once there are ticks, a click anywhere on a card is one more, so that a near miss loses none.
    if (isTick || adds || ticked.size) toggleTick(place);
    else moveTo(place);
  }
}

function clickButton(button, { detail }) {
  if (button.matches(".corrects") && detail > 1) return; // the second half of a double click would hit the next card
  if (button.parentElement === byId("counts")) {
    byId("filter").value = byId("filter").value === button.value ? "all" : button.value;
    applyFilter();
  } else if (button.id) ACTIONS[button.id]();
  else choose(button.value);
}

document.onclick = (event) => {
  const card = event.target.closest("#cards figure"), button = event.target.closest("button");
  if (card) act(() => clickCard(card, event));
  else if (button) act(() => clickButton(button, event));
  else if (event.target === byId("large") && event.detail === 1) act(toggleEnlarged); // beside the picture
  else return;
  if (event.detail) focusPictures(); // or Enter would press the button again
};
