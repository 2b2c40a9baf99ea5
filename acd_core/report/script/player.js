// The player. It holds an excerpt of each side, and switches between them at the same moment of the music.

const players = SIDES.map(() => document.body.appendChild(new Audio()));

const excerptUrl = (side) => fileOf(now.pair, side).excerpts?.[now.heard.sounds[side]];
const excerptStart = (side) => now.heard.excerpts[side][0];
const excerptLength = (side) => now.heard.excerpts[side][1] - excerptStart(side);
const playheadTime = (side) => excerptStart(side) + now.place * excerptLength(side);

// Loads the excerpts of a match or of a difference.
function loadExcerpts(heard, playing) {
  now.heard = heard;
  for (const side of SIDES) {
    if (excerptUrl(side)) players[side].src = excerptUrl(side);
    selectAll(".hear")[side].disabled = !excerptUrl(side);
  }
  select("#play").disabled = !SIDES.some(excerptUrl);
  updatePlayer({ place: 0, playing, side: excerptUrl(now.side) ? now.side : otherSide(now.side) });
}

// Applies changes to the `side`, `place` or `playing` of `now`, and makes the audio and the buttons agree with them.
function updatePlayer(changes) {
  Object.assign(now, changes);
  if (!excerptUrl(now.side)) now.playing = false;
  for (const player of players) player.pause();
  if (now.playing) {
    players[now.side].currentTime = now.place * excerptLength(now.side);
    players[now.side].play().catch((error) => {
      // An AbortError means only that a newer request has replaced this one.
      if (error.name !== "AbortError") failToPlay(error);
    });
  }
  select("#play").textContent = now.playing ? "Pause" : "Play";
  for (const side of SIDES) {
    selectAll(".hear")[side].setAttribute("aria-pressed", side === now.side && Boolean(excerptUrl(side)));
  }
  drawPlayhead();
}

function failToPlay(error) {
  tell(`This browser could not play the excerpt (${error.message}). It needs a sound device, and support for Opus.`);
  updatePlayer({ playing: false });
}

function readPlaceFromPlayer() {
  if (now.playing) now.place = Math.min(1, players[now.side].currentTime / excerptLength(now.side));
}

function switchToSide(side, playing) {
  readPlaceFromPlayer();
  if (excerptUrl(side)) updatePlayer({ side, playing });
  else tell(`There is no sound of ${SIDE_NAMES[side]} here.`);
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

function startPlayer() {
  select("#play").onclick = playOrPause;
  select("#place").oninput = (event) => updatePlayer({ place: Number(event.target.value) });
  for (const side of SIDES) {
    selectAll(".hear")[side].onclick = () => switchToSide(side, true);
    players[side].onended = () => updatePlayer({ place: 0, playing: false });
    players[side].onerror = () => now.playing && now.side === side && failToPlay(players[side].error);
  }
  animate();
}
