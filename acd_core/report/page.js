"use strict";
// Names are only ever set as text. Side 0 is the query, A, and side 1 is the reference, B.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(one("#data").textContent);
const players = [0, 1].map(() => document.body.appendChild(new Audio()));
// `place` is a share of the excerpt, which is the same musical moment on both sides.
const now = { pair: null, match: null, side: 0, place: 0, playing: false, lengths_s: [], scales_s: [] };

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const file = (pair, side) => data.files[pair.files[side]];
const span = (match, side) => (side ? [match.reference_start, match.reference_end] : [match.query_start, match.query_end]);
const across = (side, time_s) => time_s / now.scales_s[side];
const within = (side, time_s) => `${(100 * time_s) / now.lengths_s[side]}%`;
const sound = (side) => file(now.pair, side).excerpts?.[now.match.sounds[side]];
const excerptLength = (side) => now.match.excerpts[side][1] - now.match.excerpts[side][0];
const moment = (side) => now.match.excerpts[side][0] + now.place * excerptLength(side);

function clock(time_s, decimals = 0) {
  const rounded = Number(time_s.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

// The list

// Across an edited pair neither file is the one to keep.
const hasKeeper = (pairs) => pairs.every((pair) => pair.matches[0].removable);

function fillList() {
  const sections = new Map();
  for (const pair of data.pairs) {
    const key = data.is_dupes ? pair.matches[0].group : pair.files[0];
    sections.set(key, sections.get(key) ?? []).get(key).push(pair);
  }
  for (const [key, pairs] of sections) {
    const shared = data.is_dupes && !key;
    const role = shared ? "" : !data.is_dupes ? "Matches of" : `Group ${key} · ${hasKeeper(pairs) ? "keep" : "compared with"}`;
    const title = shared ? "Shared passages" : file(pairs[0], Number(data.is_dupes)).name;
    const heading = element("h3", {}, element("small", { className: "faint" }, role), title);
    for (const pair of pairs) {
      const { kind } = pair.matches[0];
      const name = file(pair, Number(!data.is_dupes)).name + (shared ? ` and ${file(pair, 1).name}` : "");
      pair.words = [file(pair, 0).name, file(pair, 1).name, kind].join("\n").toLowerCase();
      pair.keeps = hasKeeper([pair]);
      pair.row = element("button", { onclick: () => showPair(pair) }, name, element("small", { className: kind }, kind));
    }
    one("#list").append(element("section", {}, heading, ...pairs.map((pair) => pair.row)));
  }
  const groups = [...sections.keys()].filter(Boolean).length;
  one("#summary").textContent = (data.is_dupes ? `${count(groups, "group")}, ` : "") + count(data.pairs.length, "pair");
  one("#folder").textContent = data.folder && `In ${data.folder}`;
}

function filter() {
  const wanted = one("#filter").value.toLowerCase();
  for (const pair of data.pairs) pair.row.hidden = !pair.words.includes(wanted);
  for (const section of all("#list section")) section.hidden = !section.querySelector("button:not([hidden])");
}

function step(by) {
  const shown = data.pairs.filter((pair) => !pair.row.hidden);
  const next = shown[shown.indexOf(now.pair) + by];
  if (next) showPair(next);
}

// One pair. Unless one file is far shorter, both have one scale, so that a change of tempo narrows the ribbon.

function showPair(pair) {
  now.pair?.row.setAttribute("aria-current", false);
  now.pair = pair;
  pair.row.setAttribute("aria-current", true);
  pair.row.scrollIntoView({ block: "nearest" });
  now.lengths_s = [0, 1].map((side) => Math.max(file(pair, side).duration_s, ...pair.matches.map((m) => span(m, side)[1])));
  now.scales_s = now.lengths_s.map((length_s) => Math.min(3 * length_s, Math.max(...now.lengths_s)));
  for (const side of [0, 1]) {
    const { name, about, picture, trouble } = file(pair, side);
    const [figure, label] = [all("figure")[side], all(".file")[side]];
    label.querySelector("bdi").textContent = name;
    label.querySelector("span").textContent = [about, side && pair.keeps && "the copy to keep"].filter(Boolean).join(" · ");
    figure.style.width = `${100 * across(side, now.lengths_s[side])}%`;
    Object.assign(figure.querySelector("img"), { hidden: !picture }, picture && { src: picture });
    figure.querySelector("figcaption").textContent = trouble ? `No picture or sound: ${trouble}` : "";
    drawRuler(side);
  }
  one("#ribbons g").replaceChildren(...pair.matches.map(ribbon));
  one("#matches").replaceChildren(...pair.matches.map((m) => element("button", { onclick: () => showMatch(m) }, m.sentence)));
  one("#verdict").hidden = !pair.verdict;
  one("#verdict code").textContent = pair.verdict;
  showMatch(pair.matches[0]);
}

function drawRuler(side) {
  const ruler = all(".ruler")[side];
  const every_s = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 14400].find((s) => now.scales_s[side] / s < 12) ?? 86400;
  ruler.replaceChildren();
  for (let time_s = 0; time_s < now.lengths_s[side]; time_s += every_s) {
    ruler.append(element("span", { style: `left: ${100 * across(side, time_s)}%` }, clock(time_s)));
  }
}

function ribbon(match) {
  const [[a, b], [c, d]] = [0, 1].map((side) => span(match, side).map((time_s) => 1000 * across(side, time_s)));
  const polygon = document.createElementNS(one("#ribbons").namespaceURI, "polygon");
  polygon.setAttribute("points", `${a},0 ${b},0 ${d},100 ${c},100`);
  polygon.onclick = () => showMatch(match);
  return polygon;
}

function showMatch(match) {
  now.match = match;
  const percent = (share) => `${Math.floor(100 * share)}%`;
  const extent = `covers ${percent(match.query_coverage)} of A and ${percent(match.reference_coverage)} of B`;
  Object.assign(one("#kind"), { className: match.kind, textContent: match.kind });
  one("#edit").textContent = match.whole_file && match.reason && !match.differences.length ? match.reason : match.edit;
  one("#figures").textContent = `Score ${match.score.toFixed(2)} · ${match.whole_file ? "whole file" : extent}`;
  for (const parts of [all("#matches button"), all("#ribbons polygon")]) {
    parts.forEach((part, number) => part.setAttribute("aria-current", now.pair.matches[number] === match));
  }
  for (const side of [0, 1]) {
    const box = (className, [start_s, end_s]) =>
      element("div", { className, style: `left: ${within(side, start_s)}; width: ${within(side, end_s - start_s)}` });
    const boxes = now.pair.matches.map((each) => box("", span(each, side)));
    all(".spans")[side].replaceChildren(...boxes, ...(sound(side) ? [box("excerpt", match.excerpts[side])] : []));
    all(".hear")[side].disabled = !sound(side);
    if (sound(side)) players[side].src = sound(side);
  }
  one("#play").disabled = !sound(0) && !sound(1);
  play({ place: 0, side: sound(now.side) ? now.side : 1 - now.side });
}

// The player

function play(changes) {
  Object.assign(now, changes);
  now.playing &&= Boolean(sound(now.side));
  for (const player of players) player.pause();
  if (now.playing) {
    players[now.side].currentTime = now.place * excerptLength(now.side);
    // A newer request interrupts this one, which is no error.
    players[now.side].play().catch((error) => error.name === "AbortError" || play({ playing: false }));
  }
  one("#play").textContent = now.playing ? "Pause" : "Play";
  all(".hear").forEach((button, side) => button.setAttribute("aria-pressed", side === now.side && Boolean(sound(side))));
  drawPlace();
}

function follow() {
  if (now.playing) now.place = Math.min(1, players[now.side].currentTime / excerptLength(now.side));
}

function hear(side, playing = true) {
  follow();
  if (sound(side)) play({ side, playing });
}

function drawPlace() {
  for (const [side, figure] of all("figure").entries()) {
    figure.querySelector("i").style.left = within(side, moment(side));
    one("#ribbons line").setAttribute(`x${side + 1}`, 1000 * across(side, moment(side)));
  }
  one("#place").value = now.place;
  one("#times").textContent = `A ${clock(moment(0), 1)} = B ${clock(moment(1), 1)}`;
}

function animate() {
  if (now.playing) {
    follow();
    drawPlace();
  }
  requestAnimationFrame(animate);
}

function seek(side, event) {
  const { left, width } = all("figure")[side].getBoundingClientRect();
  const time_s = ((event.clientX - left) / width) * now.lengths_s[side];
  const holds = (match) => span(match, side)[0] <= time_s && time_s <= span(match, side)[1];
  if (!now.pair.matches.some(holds)) return;
  if (!holds(now.match)) showMatch(now.pair.matches.find(holds));
  const place = (time_s - now.match.excerpts[side][0]) / excerptLength(side);
  play({ side, place: place > 0 && place < 1 ? place : 0, playing: true });
}

const KEYS = {
  " ": () => hear(now.side, !now.playing),
  x: () => hear(1 - now.side, now.playing),
  j: () => step(1),
  k: () => step(-1),
};

function press(event) {
  const action = KEYS[event.key.toLowerCase()];
  if (!action || event.target === one("#filter") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

fillList();
one(data.pairs.length ? "#pair" : "#nothing").hidden = false;
if (data.pairs.length) {
  one("#filter").oninput = filter;
  one("#play").onclick = KEYS[" "];
  one("#place").oninput = (event) => play({ place: Number(event.target.value) });
  for (const side of [0, 1]) {
    all(".hear")[side].onclick = () => hear(side);
    all("figure")[side].onclick = (event) => seek(side, event);
    players[side].onended = () => play({ place: 0, playing: false });
  }
  document.onkeydown = press;
  // Or the button that has the focus would be pressed as well.
  document.onkeyup = (event) => event.key === " " && event.target.tagName === "BUTTON" && event.preventDefault();
  showPair(data.pairs[0]);
  animate();
}
