// Joins the parts of the page together, and gives them their keys.

const canDecide = data.is_dupes && data.files.some((file) => file.seen);

function show(pair, match) {
  tell();
  if (pair !== now.pair) {
    markInList(pair);
    drawPair(pair);
  }
  drawMatch(match);
  drawSteps();
  if (canDecide) drawDecisions();
}

const KEY_ACTIONS = {
  " ": playOrPause,
  x: () => switchToSide(otherSide(now.side), now.playing),
  d: hearNextDifference,
  j: () => takeStep(1),
  k: () => takeStep(-1),
  s: () => choose(KEEP),
  r: (event) => choose(REMOVE[event.shiftKey ? REFERENCE : QUERY]),
  n: () => choose(DISTINCT),
};

const focusPair = () => select("#pair").focus({ preventScroll: true });

function onKeyDown(event) {
  const action = KEY_ACTIONS[event.key.toLowerCase()];
  if (!action || event.target === select("#filter") || event.ctrlKey || event.metaKey || event.altKey) return;
  // Space presses the control that has the focus, as it does on any page.
  if (event.key === " " && event.target.matches?.("button, summary")) return;
  event.preventDefault();
  action(event);
  focusPair();
}

// A button that was clicked with a pointer gives the focus up, so that Space plays and does not press it again.
function onClick(event) {
  if (event.detail && event.target.closest("button")) focusPair();
}

describeSearch();
fillList();
select(data.pairs.length ? "#pair" : "#nothing").hidden = false;
if (data.pairs.length) {
  select("#controls").hidden = false;
  select("#plan").hidden = select("#choices").hidden = !canDecide;
  select("#filter").oninput = filterList;
  select("#previous").onclick = () => takeStep(-1);
  select("#next").onclick = () => takeStep(1);
  document.onkeydown = onKeyDown;
  document.onclick = onClick;
  if (canDecide) startDecisions();
  startPairView();
  startPlayer();
  show(listedPairs[0], listedPairs[0].matches[0]);
}
