const COLOURS = ["#ffa94d", "#6cb4ff", "#69db7c", "#f783ac", "#b197fc", "#ffe066", "#66d9e8", "#ff6b6b", "#ced4da"];
const PLOT = { width: 480, height: 220, left: 52, right: 464, top: 14, bottom: 194 };
const duration = data.times.at(-1) || 1;
const plotX = (seconds) => PLOT.left + (seconds / duration) * (PLOT.right - PLOT.left);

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

function fillScores() {
  const headings = data.headings.map(({ label, better }) => element("th", {}, label, element("small", {}, `${better} is better`)));
  byId("scores").append(element("tr", {}, element("th"), ...headings));
  data.videos.forEach(({ name, figures, notes }, index) => {
    byId("scores").append(element("tr", {}, named("th", index), ...figures.map((figure) => element("td", {}, figure))));
    byId("notes").append(...notes.map((note) => element("li", {}, `${name}: ${note}`)));
  });
}

/** Return round numbers from `low` to `high`. */
function ticks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 6);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => +((first + i) * gap).toPrecision(6));
}

/** Add a plot of one column of the paths, with a gap at each unmatched frame. Return its cursor. */
function addPlot(title, column) {
  const add = (parent, tag, attributes, text = "") => {
    const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const pair of Object.entries(attributes)) made.setAttribute(...pair);
    made.textContent = text;
    return made;
  };
  const figure = byId("plots").appendChild(element("figure", {}, element("figcaption", {}, title)));
  const svg = add(figure, "svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title });
  const values = data.videos.flatMap(({ path }) => path.map((row) => row[column] ?? 0));
  const low = values.reduce((a, b) => Math.min(a, b), -0.1);
  const high = values.reduce((a, b) => Math.max(a, b), 0.1);
  const plotY = (value) => PLOT.bottom - ((value - low) / (high - low)) * (PLOT.bottom - PLOT.top);
  for (const value of ticks(low, high)) {
    add(svg, "line", { x1: PLOT.left, x2: PLOT.right, y1: plotY(value), y2: plotY(value) });
    add(svg, "text", { x: PLOT.left - 6, y: plotY(value) + 4, "text-anchor": "end" }, value);
  }
  for (const seconds of ticks(0, duration)) {
    add(svg, "text", { x: plotX(seconds), y: PLOT.height - 8, "text-anchor": "middle" }, `${seconds} s`);
  }
  data.videos.forEach(({ path }, index) => {
    const time = (i) => (path.length === data.times.length ? data.times[i] : path[i][0]);
    const point = (row, i) => `${path[i - 1]?.[column] == null ? "M" : "L"}${plotX(time(i))} ${plotY(row[column])}`;
    add(svg, "path", { d: path.map((row, i) => (row[column] === null ? "" : point(row, i))).join(""), stroke: COLOURS[index] });
  });
  svg.onclick = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    const x = ((event.clientX - left) / width) * PLOT.width;
    player.seek(player.frameAt(((x - PLOT.left) / (PLOT.right - PLOT.left)) * duration));
  };
  return add(svg, "line", { class: "cursor", y1: PLOT.top, y2: PLOT.bottom });
}

document.title = data.videos.map(({ name }) => name).join(" | ");
const player = new Player(show, { loops: true });
player.load(videoSource(), data);
const canvases = player.tiles(data.videos.map((_, index) => named("figcaption", index)), data.columns);
const wipe = Object.assign(document.querySelector("#wipe canvas"), { width: canvases[0].width, height: canvases[0].height });
const cursors = data.axes.map((title, index) => addPlot(title, index + 1));
fillScores();

["left", "right"].forEach((side, selected) => {
  byId(side).append(...data.videos.map(({ name }) => element("option", {}, name)));
  Object.assign(byId(side), { selectedIndex: selected, onchange: player.refresh });
});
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
byId("timeline").oninput = ({ target }) => player.seek(target.valueAsNumber);
byId("speed").onchange = ({ target }) => (player.video.playbackRate = +target.value);
document.onkeydown = (event) => {
  const keys = { " ": () => player.toggle(), ArrowLeft: () => step(-1), ArrowRight: () => step(1), w: () => setWipe(byId("wipe").hidden) };
  const taken = event.target.matches("select") || (event.target.id === "split" && event.key.startsWith("Arrow"));
  if (taken || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
};
