"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

/** Return a new element. Strings among its children become text, never markup. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Plays one hidden video that holds every clip in a cell of its own, so that the clips cannot drift apart. */
class Player {
  /** `show` is called with a frame's number whenever that frame is ready to be drawn. */
  constructor(show, { loops = false } = {}) {
    const video = (this.video = document.querySelector("video"));
    this.copy = element("canvas");
    video.onloadedmetadata = () => Object.assign(this.copy, { width: video.videoWidth, height: video.videoHeight });
    const refresh = () => {
      if (video.seeking || video.readyState < video.HAVE_CURRENT_DATA) return;
      // A playing video may move on between two draws, so every cell is drawn from one copy.
      this.copy.getContext("2d").drawImage(video, 0, 0);
      show(this.frame);
    };
    const whilePlaying = () => {
      refresh();
      if (!video.paused) this.request = requestAnimationFrame(whilePlaying);
    };
    video.onloadeddata = video.onseeked = this.refresh = refresh;
    video.onplay = () => {
      byId("play").textContent = "Pause";
      cancelAnimationFrame(this.request);
      whilePlaying();
    };
    video.onpause = () => {
      if (loops && video.ended) return this.play(); // The `loop` attribute would also jump back from a step to the end.
      byId("play").textContent = "Play";
      // The clock stops near the picture on screen, not on it, and a busy browser drops even the last frames.
      this.seek(this.frame); // Seeking makes the two agree.
    };
    video.onerror = () => (byId("problem").hidden = false);
    byId("play").onclick = () => this.toggle();
    byId("timeline").oninput = ({ target }) => this.seek(target.valueAsNumber);
  }

  /** Load a video, given its frames' times and its cells. */
  load(source, { times, cells }) {
    Object.assign(this, { times, cells });
    byId("problem").hidden = true;
    this.video.src = source;
  }

  get frame() {
    return this.frameAt(this.video.currentTime);
  }

  frameAt(seconds) {
    return Math.max(this.times.findLastIndex((time) => time <= seconds), 0);
  }

  /** Go to a frame. Aiming inside it keeps rounding from landing on its neighbour. */
  seek(frame) {
    if (!this.video.readyState) return;
    const index = Math.min(Math.max(frame, 0), this.times.length - 1);
    const next = this.times[index + 1] ?? this.video.duration;
    this.video.currentTime = this.times[index] + (next - this.times[index]) / 3;
  }

  play() {
    if (this.frame === this.times.length - 1) this.seek(0);
    this.video.play().catch(() => {}); // Refused when a pause or another clip comes first; onerror reports the rest.
  }

  toggle() {
    if (this.video.paused) this.play();
    else this.video.pause();
  }

  /** Draw a cell on a canvas of its size: all of it, or from the share `from` of its width onwards. */
  draw(canvas, cell, from = 0) {
    const { x, y, width, height } = this.cells[cell];
    const left = Math.round(from * width);
    if (left < width) canvas.getContext("2d").drawImage(this.copy, x + left, y, width - left, height, left, 0, width - left, height);
  }

  /** Fill #tiles with a canvas under each caption, and return the canvases. */
  tiles(captions, columns) {
    const { width, height } = this.cells[0];
    const canvases = captions.map(() => element("canvas", { width, height }));
    byId("tiles").replaceChildren(...captions.map((caption, i) => element("figure", {}, caption, canvases[i])));
    const rows = Math.ceil(captions.length / columns);
    const layout = { aspect: width / height, columns, rows, "narrow-columns": width < height ? 2 : 1 };
    for (const [name, value] of Object.entries(layout)) document.body.style.setProperty(`--${name}`, value);
    return canvases;
  }
}
