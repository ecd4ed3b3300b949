const SIDES = ["left", "right"];
const ROUNDING_S = 0.001; // of the paths' times

/** Return the address of the video: a file beside the page, or the chunks within it. */
function videoSource() {
  const parts = [...document.querySelectorAll("script.video")].map((chunk) => {
    const text = atob(chunk.textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    chunk.remove();
    return new Blob([bytes]);
  });
  return data.source ?? URL.createObjectURL(new Blob(parts, { type: "video/mp4" }));
}

function named(tag, index) {
  const { name } = data.videos[index];
  return element(tag, { className: "swatch", style: `--colour: ${COLOURS[index]}` }, name);
}

function show(frame) {
  if (byId("wipe").hidden) canvases.forEach((canvas, cell) => player.draw(canvas, cell));
  else drawWipe();
  byId("timeline").value = frame;
  byId("position").textContent = `frame ${frame} / ${data.times.length - 1} · ${data.times[frame].toFixed(2)} s`;
  for (const cursor of cursors) cursor.setAttribute("transform", `translate(${plotX(data.times[frame])})`);
}

function drawWipe() {
  const split = byId("split").valueAsNumber;
  player.draw(wipe, byId("left").selectedIndex);
  player.draw(wipe, byId("right").selectedIndex, split);
  const context = wipe.getContext("2d");
  const thickness = wipe.width / 500;
  context.fillStyle = "white";
  context.fillRect(split * wipe.width - thickness / 2, 0, thickness, wipe.height);
}

function chooseSides() {
  byId("wipe-names").replaceChildren(...SIDES.map((side) => named("span", byId(side).selectedIndex)));
  player.refresh();
}

function setWipe(on) {
  byId("tiles").hidden = on;
  byId("wipe").hidden = byId("sides").hidden = !on;
  byId("show-tiles").setAttribute("aria-pressed", !on);
  byId("show-wipe").setAttribute("aria-pressed", on);
  player.refresh();
}

function step(frames) {
  player.video.pause();
  player.seek(player.frame + frames);
}

/** Say how a video did, and mark its worst second under the timeline. A click on either goes there. */
function addVerdict({ name, verdict, worstFrame, path }, index) {
  const item = element("li", {}, named("span", index), element("strong", {}, index ? verdict : `the original: ${verdict}`));
  byId("verdicts").append(item);
  if (worstFrame === null) return;
  const seconds = shownAt(path, worstFrame);
  const [first, last] = [seconds + ROUNDING_S, seconds + data.momentSeconds].map((time) => player.frameAt(time));
  const onclick = () => {
    player.seek(first);
    byId(byId("wipe").hidden ? "tiles" : "wipe").scrollIntoView({ block: "nearest" });
  };
  item.append(element("button", { className: "link", onclick }, `worst second at ${seconds.toFixed(1)} s`));
  const share = (frames) => `${(100 * frames) / (data.times.length - 1)}%`;
  const style = `--colour: ${COLOURS[index]}; margin-left: ${share(first)}; width: ${share(last - first)}`;
  byId("marks").append(element("button", { title: `The worst second of ${name}`, style, onclick }));
}

/** Each cell repeats its heading, which a narrow screen shows in place of the top row. */
function addTable({ title, explanation, headings, rows }) {
  const heading = (tag, { label, better }) => element(tag, {}, label, element("small", {}, `${better} is better`));
  const cell = (figure, column) => element("td", {}, heading("div", headings[column]), element("span", {}, figure));
  const top = element("tr", {}, element("th"), ...headings.map((one) => heading("th", one)));
  const table = element("table", {}, top, ...rows.map((row, index) => element("tr", {}, named("th", index), ...row.map(cell))));
  byId("scores").append(element("section", {}, element("h2", {}, title), table, element("p", { className: "faint" }, explanation)));
}

document.title = data.videos.map(({ name }) => name).join(" | ");
const player = new Player(show, { loops: true });
player.load(videoSource(), data);
const canvases = player.tiles(data.videos.map((_, index) => named("figcaption", index)), data.columns);
const wipe = Object.assign(document.querySelector("#wipe canvas"), { width: canvases[0].width, height: canvases[0].height });
const cursors = data.axes.map((title, index) => addPlot(title, index + 1, (seconds) => player.seek(player.frameAt(seconds))));
data.videos.forEach(addVerdict);
data.tables.forEach(addTable);
byId("notes").append(...data.videos.flatMap(({ name, notes }) => notes.map((note) => element("li", {}, `${name}: ${note}`))));

SIDES.forEach((side, selected) => {
  byId(side).append(...data.videos.map(({ name }) => element("option", {}, name)));
  Object.assign(byId(side), { selectedIndex: selected, onchange: chooseSides });
});
chooseSides();
byId("split").oninput = player.refresh;
wipe.onpointerdown = wipe.onpointermove = (event) => {
  if (!event.buttons) return;
  wipe.setPointerCapture(event.pointerId);
  byId("split").value = event.offsetX / wipe.clientWidth;
  player.refresh();
};
byId("show-tiles").onclick = () => setWipe(false);
byId("show-wipe").onclick = () => setWipe(true);
byId("back").onclick = () => step(-1);
byId("forward").onclick = () => step(1);
byId("timeline").max = data.times.length - 1;
byId("speed").onchange = ({ target }) => (player.video.playbackRate = +target.value);
// These keys work wherever the focus is. Menus and sliders keep the up and down arrows, and buttons keep Enter.
document.onkeydown = (event) => {
  const keys = { " ": () => player.toggle(), arrowleft: () => step(-1), arrowright: () => step(1), w: () => setWipe(byId("wipe").hidden) };
  const act = keys[event.key.toLowerCase()];
  if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
};
