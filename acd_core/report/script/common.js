"use strict";
// What all parts of the script share. page.py joins the parts, and embeds the data that they show.
// File names are only ever set as text, never as HTML. A "side" is one of the two files of a pair.

const QUERY = 0; // Shown as A.
const REFERENCE = 1; // Shown as B.
const SIDES = [QUERY, REFERENCE];
const SIDE_NAMES = ["A", "B"];

const select = (selector) => document.querySelector(selector);
const selectAll = (selector) => [...document.querySelectorAll(selector)];
const data = JSON.parse(select("#data").textContent);

// What is being shown and played now.
const now = {
  pair: null,
  match: null,
  // The match or the difference whose excerpts are in the player.
  heard: null,
  side: QUERY,
  playing: false,
  // How far the excerpt has played, from 0 to 1. The same place is the same moment of the music on both sides.
  place: 0,
  // For each side, the length of the file, and the length that would fill the width of the page.
  lengths_s: [],
  fullWidths_s: [],
};

const otherSide = (side) => 1 - side;
const fileOf = (pair, side) => data.files[pair.files[side]];
const plural = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const shareOfPage = (side, time_s) => time_s / now.fullWidths_s[side];
const percentOfPicture = (side, time_s) => `${(100 * time_s) / now.lengths_s[side]}%`;

function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

// Shows why something that the user asked for did not happen. The next pair or decision clears it.
function tell(...parts) {
  select("#message").replaceChildren(...parts);
}

// A space that is doubled, is at either end of a name, or is not the ordinary one.
const ODD_SPACE = /((?<=^|\s)\s|\s(?=\s|$)|[^\S ]|\u200b)/;

// Returns a path as an element. Each folder's name, and the file's stem and suffix, keep their places even if they
// are written from right to left.
function nameElement(path) {
  const marked = (text, index) => (index % 2 ? element("mark", {}, text) : text);
  const isolated = (part, index) => (index % 2 ? part : element("bdi", {}, ...part.split(ODD_SPACE).map(marked)));
  return element("span", { className: "name" }, ...path.split(/([/\\]|\.\w+$)/).map(isolated));
}

// Returns a badge that tells a whole copy from a partial one.
function extentElement({ whole_file, image }) {
  const [className, text] = image ? ["image", "in an image"] : whole_file ? ["whole", "whole"] : ["part", "part"];
  return element("span", { className: `extent ${className}` }, text);
}

// Formats a time as "3:07", as `clock` in records.py does.
function clock(time_s, decimals = 0) {
  const rounded = Number(Math.max(0, time_s).toFixed(decimals));
  const hours = Math.floor(rounded / 3600);
  const minutes = Math.floor(rounded / 60) % 60;
  const seconds = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${seconds}` : `${minutes}:${seconds}`;
}

// Formats a size as "4.1 MB", as the commands do.
function size(n_bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, n_bytes)) / 3));
  return power ? `${(n_bytes / 1000 ** power).toFixed(1)} ${"kMGT"[power - 1]}B` : plural(n_bytes, "byte");
}
