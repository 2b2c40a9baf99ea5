// The chosen pair: two spectrograms, between them a ribbon for each match, and a mark for each difference.

// The size of the viewBox of #ribbons in page.html.
const RIBBONS_WIDTH = 1000;
const RIBBONS_HEIGHT = 100;
// These are set by hand, for the look of the page. A picture is at least a third as wide as the other one.
const MAX_WIDTH_RATIO = 3;
const MAX_RULER_MARKS = 12;
const RULER_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400, 86400];
// A click this near to a difference plays it, since its mark may be only a few pixels wide.
const CLICK_REACH_PX = 8;

// The differences that lie at one place, and so have a mark and excerpts of their own.
const placedDifferences = () => now.pair.differences.filter((difference) => difference.excerpts);

function spanOf(match, side) {
  return side === QUERY ? [match.query_start, match.query_end] : [match.reference_start, match.reference_end];
}

function drawPair(pair) {
  now.pair = pair;
  // A file that could not be read may have no known length, so it is drawn at least as far as its matches go.
  const matchEnds = (side) => pair.matches.map((match) => spanOf(match, side)[1]);
  now.lengths_s = SIDES.map((side) => Math.max(fileOf(pair, side).duration_s, ...matchEnds(side)));
  // Unless one file is far shorter, both have the same scale, so that a change of tempo shows as a narrowing ribbon.
  now.fullWidths_s = now.lengths_s.map((length_s) => Math.min(MAX_WIDTH_RATIO * length_s, Math.max(...now.lengths_s)));
  for (const side of SIDES) {
    drawFile(side);
    drawRuler(side);
  }
  const matchButton = (match) => element("button", { onclick: () => show(pair, match) }, match.sentence);
  select("#ribbons g").replaceChildren(...pair.matches.map(ribbon));
  select("#matches").replaceChildren(...pair.matches.map(matchButton));
  select("#differences").replaceChildren(...pair.differences.map(differenceButton));
  select("#verdict").hidden = !pair.command;
  select("#verdict code").textContent = pair.command;
}

function drawFile(side) {
  const { name, facts, picture, trouble } = fileOf(now.pair, side);
  const otherFacts = fileOf(now.pair, otherSide(side)).facts;
  const label = selectAll(".file")[side];
  // What the other file does not share is bold.
  const factElement = (fact) => (otherFacts.includes(fact) ? fact : element("b", {}, fact));
  label.querySelector(".path").replaceChildren(nameElement(name));
  label.querySelector(".facts").replaceChildren(...facts.flatMap((fact) => [" · ", factElement(fact)]).slice(1));

  const figure = selectAll("figure")[side];
  const image = figure.querySelector("img");
  figure.style.width = `${100 * shareOfPage(side, now.lengths_s[side])}%`;
  image.hidden = figure.querySelector(".axis").hidden = !picture;
  if (picture) image.src = picture;
  figure.querySelector("figcaption").textContent = trouble ? `No picture or sound: ${trouble}` : "";
}

function drawRuler(side) {
  const ruler = selectAll(".ruler")[side];
  const fits = (step_s) => now.fullWidths_s[side] / step_s < MAX_RULER_MARKS;
  const step_s = RULER_STEPS_S.find(fits) ?? RULER_STEPS_S.at(-1);
  ruler.replaceChildren();
  for (let time_s = 0; time_s < now.lengths_s[side]; time_s += step_s) {
    ruler.append(element("span", { style: `left: ${100 * shareOfPage(side, time_s)}%` }, clock(time_s)));
  }
}

function ribbon(match) {
  const edges = (side) => spanOf(match, side).map((time_s) => RIBBONS_WIDTH * shareOfPage(side, time_s));
  const [topLeft, topRight] = edges(QUERY);
  const [bottomLeft, bottomRight] = edges(REFERENCE);
  const corners = [[topLeft, 0], [topRight, 0], [bottomRight, RIBBONS_HEIGHT], [bottomLeft, RIBBONS_HEIGHT]];
  const polygon = document.createElementNS(select("#ribbons").namespaceURI, "polygon");
  polygon.setAttribute("points", corners.join(" "));
  polygon.onclick = () => show(now.pair, match);
  return polygon;
}

const differenceNumber = (difference) => element("b", {}, placedDifferences().indexOf(difference) + 1);

// A difference that lasts throughout has no excerpts of its own, and is heard in those of the match.
function differenceButton(difference) {
  const onclick = () => hear(difference.excerpts ? difference : now.match, true);
  const label = difference.excerpts ? differenceNumber(difference) : element("b", {}, "throughout");
  return element("button", { onclick }, label, ` ${difference.phrase} ▶`);
}

function drawMatch(match) {
  const percent = (share) => `${Math.floor(100 * share)}%`;
  const coverage = `covers ${percent(match.query_coverage)} of A and ${percent(match.reference_coverage)} of B`;
  const nPlaced = placedDifferences().length;
  now.match = match;
  select("#extent").replaceChildren(extentElement(match));
  Object.assign(select("#kind"), { className: match.kind, textContent: match.kind });
  select("#edit").textContent = nPlaced > 2 ? plural(now.pair.differences.length, "difference") : match.edit;
  select("#reason").textContent = data.is_dupes ? describeVerdict(match) : "";
  select("#figures").textContent = `Score ${match.score.toFixed(2)} · ${match.whole_file ? "whole file" : coverage}`;
  for (const parts of [selectAll("#matches button"), selectAll("#ribbons polygon")]) {
    parts.forEach((part, index) => part.setAttribute("aria-current", now.pair.matches[index] === match));
  }
  // In two files that are otherwise the same, the difference is what there is to hear.
  hear((now.pair.matches.length === 1 && placedDifferences()[0]) || match, now.playing);
}

function describeVerdict({ removable, reason, preference, whole_file, image, differences, obstacle }) {
  if (removable && image) return `acd would remove the image A: ${reason}.`;
  const keeper = preference ? `B is the keeper because ${preference}` : "B is the copy to keep";
  if (removable) return `acd would remove A: ${reason}. ${keeper}.`;
  if (!whole_file || !differences.length) return `acd would keep both: ${reason}.`;
  return `acd would keep both, since they are different versions.${obstacle ? ` As for A, ${obstacle}.` : ""}`;
}

// Puts a match or a difference in the player, and draws the boxes that show where it lies.
function hear(heard, playing) {
  loadExcerpts(heard, playing);
  selectAll("#differences button").forEach((button, index) => {
    button.setAttribute("aria-current", now.pair.differences[index] === heard);
  });
  for (const side of SIDES) {
    const spans = now.pair.matches.map((match) => spanOf(match, side));
    const marked = placedDifferences().filter((difference) => difference.marks[side]);
    selectAll(".spans")[side].replaceChildren(
      ...(now.match.whole_file ? [] : gaps(spans, now.lengths_s[side])).map((span) => box(side, span, "unshared")),
      ...spans.map((span) => box(side, span, "match")),
      ...(excerptUrl(side) ? [box(side, heard.excerpts[side], "excerpt")] : []),
      ...marked.map((difference) => box(side, difference.marks[side], "difference", differenceNumber(difference))),
    );
  }
}

function hearNextDifference() {
  const differences = placedDifferences();
  // The first press plays the difference that is already in the player.
  const isUnheard = differences.includes(now.heard) && !now.playing && !now.heard.wasPlayed;
  const next = differences[(differences.indexOf(now.heard) + (isUnheard ? 0 : 1)) % differences.length];
  if (!next) return tell("This pair has no difference at any one place.");
  next.wasPlayed = true;
  hear(next, true);
}

function gaps(spans, length_s) {
  const found = [];
  let reached_s = 0;
  for (const [start_s, end_s] of [...spans.toSorted((one, other) => one[0] - other[0]), [length_s, length_s]]) {
    if (start_s > reached_s) found.push([reached_s, start_s]);
    reached_s = Math.max(reached_s, end_s);
  }
  return found;
}

function box(side, [start_s, end_s], className, ...children) {
  const [left_s, right_s] = [Math.max(0, start_s), Math.min(end_s, now.lengths_s[side])];
  const style = `left: ${percentOfPicture(side, left_s)}; width: ${percentOfPicture(side, right_s - left_s)}`;
  return element("div", { className, style }, ...children);
}

// Plays what was clicked on in a spectrogram: from the click if that is in the excerpt, or else from its start.
function playFromClick(side, event) {
  const { left, width } = selectAll("figure")[side].getBoundingClientRect();
  const [time_s, reach_s] = [event.clientX - left, CLICK_REACH_PX].map((x) => (x / width) * now.lengths_s[side]);
  const isClicked = (span, slack_s = 0) => span && span[0] - slack_s <= time_s && time_s <= span[1] + slack_s;
  const difference = placedDifferences().find((each) => isClicked(each.marks[side], reach_s));
  const match = [now.match, ...now.pair.matches].find((each) => isClicked(spanOf(each, side)));
  if (!difference && !match) return;
  if (match && match !== now.match) show(now.pair, match);
  if (difference || !isClicked(now.heard.excerpts[side])) hear(difference ?? match, false);
  const place = difference ? 0 : (time_s - excerptStart(side)) / excerptLength(side);
  updatePlayer({ side, place: place > 0 && place < 1 ? place : 0, playing: true });
}

function startPairView() {
  const label = (hz) => (hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`);
  const tick = ([hz, height]) => element("span", { style: `bottom: ${100 * height}%` }, label(hz));
  for (const side of SIDES) {
    selectAll(".axis")[side].append(...data.axis.map(tick));
    selectAll("figure")[side].onclick = (event) => playFromClick(side, event);
  }
}
