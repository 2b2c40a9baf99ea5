// The side of the page: what was searched, and the list of pairs, with its filter and the steps through it.

// The pairs in the order of the list, which has a section for each group or album image, or else for each query.
const listedPairs = [];

function describeSearch() {
  const { paths, n_files, n_failed, troubles } = data.search;
  const item = (...parts) => element("li", {}, ...parts);
  const searched = n_files || n_failed ? `Searched ${plural(n_files, "file")}, ${n_failed} failed` : "Searched";
  const damaged = troubles.length > n_failed ? `, ${troubles.length - n_failed} damaged` : "";
  Object.assign(select("#search"), { hidden: !paths.length && !troubles.length, className: n_failed ? "failed" : "" });
  select("#search summary").textContent = searched + damaged;
  for (const [name, cause] of troubles) select("#search ul").append(item(nameElement(name), `: ${cause}`));
  for (const path of paths) select("#search ul").append(item("Looked in ", nameElement(path)));

  select("#folders").hidden = !data.folder_copies.length;
  select("#folders summary").textContent = `${plural(data.folder_copies.length, "folder")} wholly copied`;
  for (const [folder, original] of data.folder_copies) {
    select("#folders ul").append(item(nameElement(folder), " is a copy of ", nameElement(original)));
  }
  if (data.folder) select("#folder").append("In ", nameElement(data.folder));
}

// Returns a key that is the same for the pairs of one section, the section's heading, and the sides to name in a row.
// A group has a section for each file that its members were compared with.
function sectionOf(pair) {
  const { group, image, removable } = pair.matches[0];
  const titled = (caption, side) => {
    return { key: `${caption} ${pair.files[side]}`, caption, title: fileOf(pair, side).name, sides: [otherSide(side)] };
  };
  if (!data.is_dupes) return titled("Matches of", QUERY);
  if (image) return titled("Album image", QUERY);
  if (group) return titled(`Group ${group} · ${removable ? "copies of" : "compared with"}`, REFERENCE);
  return { key: "", caption: "", title: "Shared passages", sides: SIDES };
}

function fillList() {
  for (const pairs of Map.groupBy(data.pairs, (pair) => sectionOf(pair).key).values()) {
    const { caption, title, sides } = sectionOf(pairs[0]);
    const heading = element("h3", {}, element("small", { className: "faint" }, caption), nameElement(title));
    const section = element("section", {}, heading);
    for (const pair of pairs) {
      section.append(makeRow(pair, sides));
      listedPairs.push(pair);
    }
    select("#list").append(section);
  }
  const groups = new Set(data.pairs.map((pair) => pair.matches[0].group).filter(Boolean));
  const pairs = plural(data.pairs.length, "pair");
  select("#summary").textContent = data.is_dupes ? `${plural(groups.size, "group")}, ${pairs}` : pairs;
}

function makeRow(pair, namedSides) {
  const [match] = pair.matches;
  const names = namedSides.flatMap((side) => [" and ", nameElement(fileOf(pair, side).name)]).slice(1);
  const extent = extentElement(match);
  const kind = element("span", { className: match.kind }, match.kind);
  pair.fate = element("span", { className: "fate" });
  pair.row = element("button", {}, ...names, element("small", {}, extent, " ", kind, " ", pair.fate));
  pair.row.onclick = () => {
    show(pair, match);
    select("#pair").scrollIntoView({ block: "start" });
  };
  const bothNames = SIDES.map((side) => fileOf(pair, side).name);
  pair.searchText = folded([...bothNames, match.kind, extent.textContent].join("\n"));
  return pair.row;
}

// Drops case and accents. A name may hold its accents as characters of their own, as those from macOS do.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function filterList() {
  const words = folded(select("#filter").value).split(/\s+/);
  for (const pair of data.pairs) pair.row.hidden = !words.every((word) => pair.searchText.includes(word));
  for (const section of selectAll("#list section")) section.hidden = !section.querySelector("button:not([hidden])");
  drawSteps();
}

// Returns each match of each pair that the filter lets through, with its pair, and the place of the current one.
function steps() {
  const visible = listedPairs.filter((pair) => !pair.row.hidden);
  const all = visible.flatMap((pair) => pair.matches.map((match) => [pair, match]));
  return { all, current: all.findIndex(([, match]) => match === now.match) };
}

function takeStep(direction) {
  const { all, current } = steps();
  const next = all[current + direction];
  if (next) show(...next);
}

function drawSteps() {
  const { all, current } = steps();
  select("#position").textContent = `${current < 0 ? "–" : current + 1} of ${all.length}`;
  select("#previous").disabled = current <= 0;
  select("#next").disabled = current + 1 >= all.length;
}

function markInList(pair) {
  now.pair?.row.setAttribute("aria-current", false);
  pair.row.setAttribute("aria-current", true);
  // Only the list is scrolled. On a phone, `scrollIntoView` would also scroll the page away from the pair.
  const list = select("#list");
  const { offsetTop, offsetHeight } = pair.row;
  list.scrollTop = Math.min(offsetTop, Math.max(list.scrollTop, offsetTop + offsetHeight - list.clientHeight));
}
