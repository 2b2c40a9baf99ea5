// The user's decisions. They start from acd's verdicts, last in the browser's storage, and are saved as a plan.
// There is one for each pair, except that the pairs of an album image with its tracks share one.
// No decision is allowed to remove a file that another removal relies on.

const KEEP = "keep";
const DISTINCT = "distinct";
// The choice that removes each side.
const REMOVE = ["removeA", "removeB"];
// A file may be removed only if the other holds this share of it. It is what a whole-file copy needs too.
const MIN_HELD_SHARE = 0.98;
const STORAGE_KEY = `acd decisions ${location.pathname}`;

const decisions = [];

// Returns the file that a choice removes and the files that it relies on, or null if it removes nothing.
function removalOf(decision, choice = decision.choice) {
  const side = REMOVE.indexOf(choice);
  if (side < 0) return null;
  const keepers = decision.pairs.map((pair) => fileOf(pair, otherSide(side)));
  return { decision, side, copy: fileOf(decision.pairs[0], side), keepers };
}

const allRemovals = () => decisions.map((decision) => removalOf(decision)).filter(Boolean);

// Says why a side of a decision's pairs can never be removed, or returns "".
function obstacleTo(decision, side) {
  const { image, whole_file, query_coverage, reference_coverage } = decision.pairs[0].matches[0];
  const { copy, keepers } = removalOf(decision, REMOVE[side]);
  const name = SIDE_NAMES[side];
  if (copy.is_protected) return `${name} is in a protected folder.`;
  if (![copy, ...keepers].every((file) => file.seen)) return "One of these files has changed since it was compared.";
  if (image) return side === QUERY ? "" : "A track is not removed in favour of an album image.";
  const isHeld = whole_file || [query_coverage, reference_coverage][side] >= MIN_HELD_SHARE;
  return isHeld ? "" : `${name} has sound that the other file lacks.`;
}

// Returns the parts of a message if a removal clashes with the others, or else null.
function clashOf({ decision, side, copy, keepers }) {
  const others = allRemovals().filter((removal) => removal.decision !== decision);
  const dependent = others.find((removal) => removal.keepers.includes(copy));
  const advice = ". Keep that first.";
  if (dependent) return [`${SIDE_NAMES[side]} is the keeper of `, nameElement(dependent.copy.name), advice];
  const gone = others.find((removal) => keepers.includes(removal.copy));
  return gone ? [nameElement(gone.copy.name), " is to be removed itself", advice] : null;
}

function choose(choice) {
  const decision = now.pair.decision;
  if (!decision) return;
  const removal = removalOf(decision, choice);
  const refusal = removal && (obstacleTo(decision, removal.side) || clashOf(removal));
  if (refusal) return tell(...[refusal].flat());
  tell();
  if (choice === KEEP) {
    // Either file may also be in another pair, which must then not remove it.
    const files = SIDES.map((side) => fileOf(now.pair, side));
    for (const other of allRemovals()) if (files.includes(other.copy)) other.decision.choice = KEEP;
  }
  decision.choice = choice;
  storeDecisions();
}

function resetDecisions() {
  if (!confirm("Forget your decisions, and go back to acd's own verdicts?")) return;
  for (const decision of decisions) decision.choice = decision.verdict;
  storeDecisions();
}

// Only what departs from acd's verdicts is stored.
function storeDecisions() {
  const changed = decisions.filter((decision) => decision.choice !== decision.verdict);
  try {
    localStorage.setItem(STORAGE_KEY, JSON.stringify(changed.map((decision) => [decision.key, decision.choice])));
  } catch {
    tell("This browser will not remember your decisions, so save them before you leave the page.");
  }
  select("#saved").hidden = true;
  drawDecisions();
}

function restoreDecisions() {
  let stored = new Map();
  try {
    stored = new Map(JSON.parse(localStorage.getItem(STORAGE_KEY)));
  } catch {
    // The browser keeps nothing for this page. `storeDecisions` says so when it matters.
  }
  for (const decision of decisions) decision.choice = stored.get(decision.key) ?? decision.verdict;
  // The page may have been written again since, with other keepers or protected folders.
  for (const { decision, side } of allRemovals().filter((removal) => stored.has(removal.decision.key))) {
    if (obstacleTo(decision, side) || clashOf(removalOf(decision))) decision.choice = KEEP;
  }
}

// Returns the plan that `acd clean --plan` reads.
function plan() {
  const removals = allRemovals();
  const distinct = data.pairs.filter((pair) => pair.decision.choice === DISTINCT);
  const distinctFiles = distinct.map((pair) => SIDES.map((side) => fileOf(pair, side)));
  const files = [...removals.flatMap(({ copy, keepers }) => [copy, ...keepers]), ...distinctFiles.flat()];
  const paths = (some) => some.map((file) => file.path);
  const reasonFor = ({ decision, side }) => {
    const { reason } = decision.pairs[0].matches[0];
    if (decision.choice === decision.verdict) return reason;
    return side === QUERY ? `your choice (acd would keep it: ${reason})` : "your choice (acd would keep it)";
  };
  return {
    ...data.plan,
    remove: removals.map((each) => ({ copy: each.copy.path, keepers: paths(each.keepers), reason: reasonFor(each) })),
    distinct: distinctFiles.map(paths),
    files: Object.fromEntries(files.map((file) => [file.path, file.seen])),
  };
}

function savePlan() {
  const href = URL.createObjectURL(new Blob([JSON.stringify(plan(), null, 1)], { type: "application/json" }));
  element("a", { href, download: "acd-plan.json" }).click();
  select("#saved").hidden = false;
}

// Returns the words for a decision in the pair's row of the list. The row of an album image names a track.
function fateOf({ decision, matches }) {
  if (decision.choice === DISTINCT) return "not a duplicate";
  if (decision.choice === REMOVE[QUERY]) return matches[0].image ? "remove the image" : "remove";
  return decision.choice === KEEP ? "" : "remove the other";
}

function drawDecisions() {
  const leaving = new Set(allRemovals().map((removal) => removal.copy));
  const n_bytes = [...leaving].reduce((sum, file) => sum + file.freed_bytes, 0);
  select("#gain").textContent = `${plural(leaving.size, "file")} to remove, ${size(n_bytes)} to gain`;
  for (const pair of data.pairs) {
    // Writing the same text again would make the browser lay out the whole list.
    if (pair.fate.textContent !== fateOf(pair)) pair.fate.textContent = fateOf(pair);
  }
  const decision = now.pair.decision;
  for (const side of SIDES) {
    selectAll(".file .fate")[side].textContent = leaving.has(fileOf(now.pair, side)) ? "to be removed" : "";
    const obstacle = obstacleTo(decision, side);
    Object.assign(select(`#choices [value=${REMOVE[side]}]`), { disabled: Boolean(obstacle), title: obstacle });
  }
  for (const button of selectAll("#choices button")) {
    button.setAttribute("aria-pressed", button.value === decision.choice);
  }
}

function startDecisions() {
  const ofImages = new Map();
  for (const pair of data.pairs) {
    const { image, removable } = pair.matches[0];
    pair.decision = image && ofImages.get(pair.files[QUERY]);
    if (!pair.decision) decisions.push((pair.decision = { pairs: [], removable }));
    if (image) ofImages.set(pair.files[QUERY], pair.decision);
    pair.decision.pairs.push(pair);
  }
  for (const decision of decisions) {
    decision.verdict = decision.removable && !obstacleTo(decision, QUERY) ? REMOVE[QUERY] : KEEP;
    // A stored decision applies only to the very files that it was made on.
    const files = decision.pairs.flatMap((pair) => SIDES.map((side) => fileOf(pair, side)));
    decision.key = JSON.stringify(files.map(({ path, seen }) => [path, seen?.hash || seen?.stamp]));
  }
  restoreDecisions();
  for (const button of selectAll("#choices button")) button.onclick = () => choose(button.value);
  select("#save").onclick = savePlan;
  select("#reset").onclick = resetDecisions;
}
