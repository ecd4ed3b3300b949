const COLOURS = ["#ffa94d", "#6cb4ff", "#69db7c", "#f783ac", "#b197fc", "#ffe066", "#66d9e8", "#ff6b6b", "#ced4da"];
const PLOT = { width: 480, height: 220, left: 52, right: 464, top: 14, bottom: 194 };
const duration = data.times.at(-1) || 1;
const plotX = (seconds) => PLOT.left + (seconds / duration) * (PLOT.right - PLOT.left);

/** Return when the page shows a frame of one of the videos, given that video's path. */
const shownAt = (path, frame) => (path.length === data.times.length ? data.times[frame] : path[frame][0]);

/** Return round numbers from `low` to `high`. */
function ticks(low, high) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const gap = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 6);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, i) => +((first + i) * gap).toPrecision(6));
}

/** Add a plot of one column of the paths, with a gap at each unmatched frame. A click calls `go` with its time. Return its cursor. */
function addPlot(title, column, go) {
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
    const point = (row, i) => `${path[i - 1]?.[column] == null ? "M" : "L"}${plotX(shownAt(path, i))} ${plotY(row[column])}`;
    add(svg, "path", { d: path.map((row, i) => (row[column] === null ? "" : point(row, i))).join(""), stroke: COLOURS[index] });
  });
  svg.onclick = (event) => {
    const { left, width } = svg.getBoundingClientRect();
    const x = ((event.clientX - left) / width) * PLOT.width;
    go(((x - PLOT.left) / (PLOT.right - PLOT.left)) * duration);
  };
  return add(svg, "line", { class: "cursor", y1: PLOT.top, y2: PLOT.bottom });
}
