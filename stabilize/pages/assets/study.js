const form = byId("questions");
const letter = (place) => String.fromCharCode(65 + place);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Return a handler that changes the sittings, keeps them, and shows where the participant then is. */
function action(change) {
  return () => {
    change();
    sittings.keep();
    show();
  };
}

function show() {
  const { current, trial, finished } = sittings;
  const id = trial ? "trial" : current ? "thanks" : "welcome";
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  if (trial) showTrial(trial);
  else player.video.pause();
  if (id === "thanks") byId("answers").value = JSON.stringify(finished.at(-1));
  byId("unkept").hidden = sittings.safe;
  byId("kept").hidden = id !== "welcome" || !finished.length;
  byId("kept-count").textContent = counted(finished.length, "sitting");
  byId("all-answers").value = JSON.stringify(finished);
  scrollTo(0, 0);
}

function showTrial({ clip, places, ticks }) {
  const video = data.clips[clip];
  const original = video.cells.length > data.methods ? [{ caption: "Original", cell: data.methods }] : [];
  const tiles = [...original, ...places.map((cell, place) => ({ caption: letter(place), cell }))];
  player.load(video.file, video);
  const canvases = player.tiles(tiles.map(({ caption }) => element("figcaption", {}, caption)), video.columns);
  drawTiles = () => tiles.forEach(({ cell }, index) => player.draw(canvases[index], cell));
  byId("progress").textContent = `Clip ${sittings.current.at + 1} of ${sittings.current.trials.length}`;
  byId("timeline").max = video.times.length - 1;
  byId("back").disabled = sittings.current.at === 0;
  for (const input of form.querySelectorAll("input")) input.checked = ticks[input.name] === input.value;
  allowNext();
  player.play();
}

function allowNext() {
  const answered = [...new FormData(form)].length === Object.keys(data.questions).length;
  byId("next").disabled = !answered || player.video.error !== null;
}

function leaveTrial({ skipped }) {
  sittings.trial.skipped = skipped;
  sittings.current.at++;
  sittings.current.revision++;
}

function download(name, text) {
  element("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download: name }).click();
}

let drawTiles;
const sittings = new Sittings();
const player = new Player((frame) => {
  drawTiles();
  byId("timeline").value = frame;
});

const choices = [...Array.from({ length: data.methods }, (_, place) => [place, letter(place)]), [NO_PREFERENCE, "No preference"]];
for (const [name, question] of Object.entries(data.questions)) {
  const labels = choices.map(([value, text]) => element("label", {}, element("input", { type: "radio", name, value }), ` ${text}`));
  form.append(element("div", { role: "radiogroup", ariaLabel: question }, element("span", {}, question), element("div", {}, ...labels)));
}
byId("count").textContent = counted(Math.min(data.sample, data.clips.length), "short clip");

form.onchange = () => {
  sittings.trial.ticks = Object.fromEntries(new FormData(form));
  sittings.keep();
  allowNext();
};
player.video.addEventListener("error", allowNext);
byId("replay").onclick = () => {
  player.seek(0);
  player.play();
};
byId("start").onclick = action(() => (sittings.current = newSitting()));
byId("next").onclick = action(() => leaveTrial({ skipped: false }));
byId("skip").onclick = action(() => leaveTrial({ skipped: true }));
byId("back").onclick = byId("revise").onclick = action(() => sittings.current.at--);
byId("restart").onclick = action(() => {
  if (confirm("Throw away your answers so far, and start again?")) sittings.current = null;
});
// A page cannot tell whether a download arrived, so the votes stay until the organiser deletes them.
byId("again").onclick = action(() => Object.assign(sittings, { earlier: sittings.finished, current: null }));
byId("forget").onclick = action(() => {
  if (confirm("Delete every participant's answers from this browser? Saved files are not touched.")) sittings.earlier = [];
});
byId("save").onclick = () => download(`votes-${sittings.current.participant}.json`, byId("answers").value);
byId("save-all").onclick = () => download(`votes-all-to-${sittings.finished.at(-1).participant}.json`, byId("all-answers").value);

onbeforeunload = (event) => {
  if (!sittings.safe && (sittings.current || sittings.earlier.length)) event.preventDefault();
};
// A second tab follows the first, so that neither writes over the other's answers.
onstorage = ({ key }) => key === STORE && resume();
function resume() {
  sittings.load();
  show();
}
resume();
