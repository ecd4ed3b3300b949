const STORE = `study-${data.header.study}`;
const NO_PREFERENCE = "none";
const form = document.querySelector("form");
const letter = (place) => String.fromCharCode(65 + place);

/** Return the numbers below `count` in a random order (Fisher and Yates). */
function shuffled(count) {
  const order = [...Array(count).keys()];
  for (let i = count - 1; i > 0; i--) {
    const j = Math.floor(Math.random() * (i + 1));
    [order[i], order[j]] = [order[j], order[i]];
  }
  return order;
}

/** Draw a participant's clips, and for each the cell to show in each place. */
function newSitting() {
  const clips = shuffled(data.clips.length).slice(0, data.sample);
  return {
    participant: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16),
    trials: clips.map((clip) => ({ clip, places: shuffled(data.methods) })),
    votes: [],
  };
}

/** Use this tab's storage, so that reloading loses nothing. Where a browser forbids it, the study goes on without. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function showSection(id) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
}

function welcome() {
  sitting = newSitting();
  withStorage((storage) => storage.removeItem(STORE));
  byId("count").textContent = sitting.trials.length === 1 ? "one short clip" : `${sitting.trials.length} short clips`;
  showSection("welcome");
}

function advance() {
  withStorage((storage) => storage.setItem(STORE, JSON.stringify(sitting)));
  const trial = sitting.trials[sitting.votes.length];
  if (trial) showTrial(trial);
  else finish();
}

function showTrial({ clip, places }) {
  const video = data.clips[clip];
  const original = video.cells.length > data.methods ? [{ caption: "Original", cell: data.methods }] : [];
  const tiles = [...original, ...places.map((cell, place) => ({ caption: letter(place), cell }))];
  player.load(video.file, video);
  const canvases = player.tiles(tiles.map(({ caption }) => element("figcaption", {}, caption)), video.columns);
  drawTiles = () => tiles.forEach(({ cell }, index) => player.draw(canvases[index], cell));
  byId("progress").textContent = `Clip ${sitting.votes.length + 1} of ${sitting.trials.length}`;
  byId("timeline").max = video.times.length - 1;
  byId("next").disabled = true;
  form.reset();
  showSection("trial");
  player.play();
}

function vote() {
  const trial = sitting.trials[sitting.votes.length];
  const answers = [...new FormData(form)].map(([question, place]) => [question, place === NO_PREFERENCE ? null : trial.places[place]]);
  sitting.votes.push({ ...trial, ...Object.fromEntries(answers) });
  advance();
}

function finish() {
  player.video.pause();
  byId("answers").value = JSON.stringify({ ...data.header, participant: sitting.participant, votes: sitting.votes });
  byId("again").disabled = true;
  showSection("thanks");
}

function save() {
  const href = URL.createObjectURL(new Blob([byId("answers").value], { type: "application/json" }));
  element("a", { href, download: `votes-${sitting.participant}.json` }).click();
  byId("again").disabled = false;
}

let drawTiles;
let sitting = withStorage((storage) => JSON.parse(storage.getItem(STORE)));
const player = new Player((frame) => {
  drawTiles();
  byId("timeline").value = frame;
});

const choices = [...Array.from({ length: data.methods }, (_, place) => [place, letter(place)]), [NO_PREFERENCE, "No preference"]];
for (const [name, question] of Object.entries(data.questions)) {
  const cells = choices.map(([value, text]) => element("td", {}, element("label", {}, element("input", { type: "radio", name, value }), ` ${text}`)));
  byId("questions").append(element("tr", {}, element("th", { scope: "row" }, question), ...cells));
}
form.onchange = () => {
  const answered = [...new FormData(form)].length === Object.keys(data.questions).length;
  byId("next").disabled = !answered || player.video.error !== null;
};
byId("replay").onclick = () => {
  player.seek(0);
  player.play();
};
byId("timeline").oninput = ({ target }) => player.seek(target.valueAsNumber);
byId("start").onclick = advance;
byId("next").onclick = vote;
byId("save").onclick = save;
byId("again").onclick = welcome;

if (sitting) advance();
else welcome();
