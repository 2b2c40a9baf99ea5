"use strict";
// Shows the data that page.py embeds: a list of pairs, the chosen pair's spectrograms, and a player.
// File names are only ever set as text, never as HTML. A "side" is one of the two files of a pair.

const QUERY = 0; // Shown as A.
const REFERENCE = 1; // Shown as B.
const SIDES = [QUERY, REFERENCE];

// The size of the viewBox of #ribbons in page.html.
const RIBBONS_WIDTH = 1000;
const RIBBONS_HEIGHT = 100;
// These are set by hand, for the look of the page. A picture is at least a third as wide as the other one.
const MAX_WIDTH_RATIO = 3;
const MAX_RULER_MARKS = 12;
const RULER_STEPS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400, 86400];

const select = (selector) => document.querySelector(selector);
const selectAll = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(select("#data").textContent);
const players = SIDES.map(() => document.body.appendChild(new Audio()));

// What is being shown and played now.
const now = {
  pair: null,
  match: null,
  side: QUERY,
  playing: false,
  // How far the excerpt has played, from 0 to 1. The same place is the same moment of the music on both sides.
  place: 0,
  // For each side, the length of the file, and the length that would fill the width of the page.
  lengths_s: [],
  fullWidths_s: [],
};

// Helpers

function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

const otherSide = (side) => 1 - side;
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const fileOf = (pair, side) => data.files[pair.files[side]];
const shareOfPage = (side, time_s) => time_s / now.fullWidths_s[side];
const percentOfPicture = (side, time_s) => `${(100 * time_s) / now.lengths_s[side]}%`;
const excerptUrl = (side) => fileOf(now.pair, side).excerpts?.[now.match.sounds[side]];
const excerptStart = (side) => now.match.excerpts[side][0];
const excerptLength = (side) => now.match.excerpts[side][1] - excerptStart(side);
const playheadTime = (side) => excerptStart(side) + now.place * excerptLength(side);

function spanOf(match, side) {
  return side === QUERY ? [match.query_start, match.query_end] : [match.reference_start, match.reference_end];
}

// Formats a time as "3:07", as `clock` in records.py does.
function clock(time_s, decimals = 0) {
  const rounded = Number(time_s.toFixed(decimals));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

// The list of pairs. It has a section for each group of duplicates, or else for each query.

// The reference is the copy to keep only if the query can be removed. Of an edited pair, both files may be wanted.
const hasKeeper = (pair) => pair.matches[0].removable;

function fillList() {
  const sections = new Map();
  for (const pair of data.pairs) {
    const key = data.is_dupes ? pair.matches[0].group : pair.files[QUERY];
    if (!sections.has(key)) sections.set(key, []);
    sections.get(key).push(pair);
  }
  for (const [key, pairs] of sections) {
    const { caption, title, rowName } = describeSection(key, pairs);
    const heading = element("h3", {}, element("small", { className: "faint" }, caption), title);
    for (const pair of pairs) {
      const { kind } = pair.matches[0];
      const kindLabel = element("small", { className: kind }, kind);
      pair.row = element("button", { onclick: () => showPair(pair) }, rowName(pair), kindLabel);
      pair.searchText = [fileOf(pair, QUERY).name, fileOf(pair, REFERENCE).name, kind].join("\n").toLowerCase();
    }
    select("#list").append(element("section", {}, heading, ...pairs.map((pair) => pair.row)));
  }
  // Shared passages have no group number, and do not count as a group.
  const groups = plural([...sections.keys()].filter(Boolean).length, "group");
  const pairs = plural(data.pairs.length, "pair");
  select("#summary").textContent = data.is_dupes ? `${groups}, ${pairs}` : pairs;
  select("#folder").textContent = data.folder ? `In ${data.folder}` : "";
}

function describeSection(key, pairs) {
  const queryName = (pair) => fileOf(pair, QUERY).name;
  const referenceName = (pair) => fileOf(pair, REFERENCE).name;
  if (!data.is_dupes) return { caption: "Matches of", title: queryName(pairs[0]), rowName: referenceName };
  if (!key) {
    const bothNames = (pair) => `${queryName(pair)} and ${referenceName(pair)}`;
    return { caption: "", title: "Shared passages", rowName: bothNames };
  }
  const role = pairs.every(hasKeeper) ? "keep" : "compared with";
  return { caption: `Group ${key} · ${role}`, title: referenceName(pairs[0]), rowName: queryName };
}

function filterList() {
  const wanted = select("#filter").value.toLowerCase();
  for (const pair of data.pairs) pair.row.hidden = !pair.searchText.includes(wanted);
  for (const section of selectAll("#list section")) section.hidden = !section.querySelector("button:not([hidden])");
}

function moveInList(step) {
  const visible = data.pairs.filter((pair) => !pair.row.hidden);
  const next = visible[visible.indexOf(now.pair) + step];
  if (next) showPair(next);
}

// The chosen pair: two spectrograms, and between them a ribbon that joins the two spans of each match.

function showPair(pair) {
  now.pair?.row.setAttribute("aria-current", false);
  now.pair = pair;
  pair.row.setAttribute("aria-current", true);
  pair.row.scrollIntoView({ block: "nearest" });
  // A file that could not be read may have no known length, so it is drawn at least as far as its matches go.
  const matchEnds = (side) => pair.matches.map((match) => spanOf(match, side)[1]);
  now.lengths_s = SIDES.map((side) => Math.max(fileOf(pair, side).duration_s, ...matchEnds(side)));
  // Unless one file is far shorter, both have the same scale, so that a change of tempo shows as a narrowing ribbon.
  now.fullWidths_s = now.lengths_s.map((length_s) => Math.min(MAX_WIDTH_RATIO * length_s, Math.max(...now.lengths_s)));
  for (const side of SIDES) {
    drawFile(side);
    drawRuler(side);
  }
  const matchButton = (match) => element("button", { onclick: () => showMatch(match) }, match.sentence);
  select("#ribbons g").replaceChildren(...pair.matches.map(ribbon));
  select("#matches").replaceChildren(...pair.matches.map(matchButton));
  select("#verdict").hidden = !pair.verdict;
  select("#verdict code").textContent = pair.verdict;
  showMatch(pair.matches[0]);
}

function drawFile(side) {
  const { name, about, picture, trouble } = fileOf(now.pair, side);
  const label = selectAll(".file")[side];
  const advice = side === REFERENCE && hasKeeper(now.pair) ? "the copy to keep" : "";
  label.querySelector("bdi").textContent = name;
  label.querySelector("span").textContent = [about, advice].filter(Boolean).join(" · ");

  const figure = selectAll("figure")[side];
  const image = figure.querySelector("img");
  figure.style.width = `${100 * shareOfPage(side, now.lengths_s[side])}%`;
  image.hidden = !picture;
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
  polygon.onclick = () => showMatch(match);
  return polygon;
}

function showMatch(match) {
  now.match = match;
  describeMatch(match);
  for (const parts of [selectAll("#matches button"), selectAll("#ribbons polygon")]) {
    parts.forEach((part, index) => part.setAttribute("aria-current", now.pair.matches[index] === match));
  }
  for (const side of SIDES) {
    const url = excerptUrl(side);
    const boxes = now.pair.matches.map((each) => spanBox(side, spanOf(each, side)));
    if (url) {
      boxes.push(spanBox(side, match.excerpts[side], "excerpt"));
      players[side].src = url;
    }
    selectAll(".spans")[side].replaceChildren(...boxes);
    selectAll(".hear")[side].disabled = !url;
  }
  select("#play").disabled = !SIDES.some(excerptUrl);
  updatePlayer({ place: 0, side: excerptUrl(now.side) ? now.side : otherSide(now.side) });
}

function describeMatch(match) {
  const percent = (share) => `${Math.floor(100 * share)}%`;
  const coverage = `covers ${percent(match.query_coverage)} of A and ${percent(match.reference_coverage)} of B`;
  // For an unedited duplicate, the reason that it can or cannot be removed says more than its kind does.
  const showsReason = match.whole_file && match.reason && !match.differences.length;
  Object.assign(select("#kind"), { className: match.kind, textContent: match.kind });
  select("#edit").textContent = showsReason ? match.reason : match.edit;
  select("#figures").textContent = `Score ${match.score.toFixed(2)} · ${match.whole_file ? "whole file" : coverage}`;
}

function spanBox(side, [start_s, end_s], className = "") {
  const style = `left: ${percentOfPicture(side, start_s)}; width: ${percentOfPicture(side, end_s - start_s)}`;
  return element("div", { className, style });
}

// The player

// Applies changes to the `side`, `place` or `playing` of `now`, and makes the audio and the buttons agree with them.
function updatePlayer(changes) {
  Object.assign(now, changes);
  if (!excerptUrl(now.side)) now.playing = false;
  for (const player of players) player.pause();
  if (now.playing) {
    players[now.side].currentTime = now.place * excerptLength(now.side);
    players[now.side].play().catch((error) => {
      // An AbortError means only that a newer request has replaced this one.
      if (error.name !== "AbortError") updatePlayer({ playing: false });
    });
  }
  select("#play").textContent = now.playing ? "Pause" : "Play";
  for (const side of SIDES) {
    selectAll(".hear")[side].setAttribute("aria-pressed", side === now.side && Boolean(excerptUrl(side)));
  }
  drawPlayhead();
}

function readPlaceFromPlayer() {
  if (now.playing) now.place = Math.min(1, players[now.side].currentTime / excerptLength(now.side));
}

function switchToSide(side, playing) {
  readPlaceFromPlayer();
  if (excerptUrl(side)) updatePlayer({ side, playing });
}

const playOrPause = () => switchToSide(now.side, !now.playing);

function drawPlayhead() {
  for (const side of SIDES) {
    selectAll("figure i")[side].style.left = percentOfPicture(side, playheadTime(side));
    select("#ribbons line").setAttribute(`x${side + 1}`, RIBBONS_WIDTH * shareOfPage(side, playheadTime(side)));
  }
  select("#place").value = now.place;
  select("#times").textContent = `A ${clock(playheadTime(QUERY), 1)} = B ${clock(playheadTime(REFERENCE), 1)}`;
}

function animate() {
  if (now.playing) {
    readPlaceFromPlayer();
    drawPlayhead();
  }
  requestAnimationFrame(animate);
}

// Plays the match that was clicked on in a spectrogram: from the click if that is in the excerpt, or from the start.
function playFromClick(side, event) {
  const { left, width } = selectAll("figure")[side].getBoundingClientRect();
  const time_s = ((event.clientX - left) / width) * now.lengths_s[side];
  const isClicked = (match) => spanOf(match, side)[0] <= time_s && time_s <= spanOf(match, side)[1];
  if (!now.pair.matches.some(isClicked)) return;
  if (!isClicked(now.match)) showMatch(now.pair.matches.find(isClicked));
  const place = (time_s - excerptStart(side)) / excerptLength(side);
  updatePlayer({ side, place: place > 0 && place < 1 ? place : 0, playing: true });
}

// The keyboard

const KEY_ACTIONS = {
  " ": playOrPause,
  x: () => switchToSide(otherSide(now.side), now.playing),
  j: () => moveInList(1),
  k: () => moveInList(-1),
};

function onKeyDown(event) {
  const action = KEY_ACTIONS[event.key.toLowerCase()];
  if (!action || event.target === select("#filter") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

// Without this, the space bar would also press whichever button has the focus.
function onKeyUp(event) {
  if (event.key === " " && event.target.tagName === "BUTTON") event.preventDefault();
}

// Start-up

fillList();
select(data.pairs.length ? "#pair" : "#nothing").hidden = false;
if (data.pairs.length) {
  select("#filter").oninput = filterList;
  select("#play").onclick = playOrPause;
  select("#place").oninput = (event) => updatePlayer({ place: Number(event.target.value) });
  for (const side of SIDES) {
    selectAll(".hear")[side].onclick = () => switchToSide(side, true);
    selectAll("figure")[side].onclick = (event) => playFromClick(side, event);
    players[side].onended = () => updatePlayer({ place: 0, playing: false });
  }
  document.onkeydown = onKeyDown;
  document.onkeyup = onKeyUp;
  showPair(data.pairs[0]);
  animate();
}
