const STORE = `study-${data.header.study}`;
const NO_PREFERENCE = "none";

/** Return the numbers below `count` in a random order (Fisher and Yates). */
function shuffled(count) {
  const order = [...Array(count).keys()];
  for (let i = count - 1; i > 0; i--) {
    const j = Math.floor(Math.random() * (i + 1));
    [order[i], order[j]] = [order[j], order[i]];
  }
  return order;
}

/** Draw a participant's clips, and for each the cell to show in each place. `at` is the trial on screen. */
function newSitting() {
  const clips = shuffled(data.clips.length).slice(0, data.sample);
  return {
    participant: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16),
    trials: clips.map((clip) => ({ clip, places: shuffled(data.methods), ticks: {}, skipped: false })),
    at: 0,
    revision: 0,
  };
}

/** Return a finished sitting as the votes file holds it. */
function votesOf({ participant, trials, revision }) {
  const vote = ({ clip, places, ticks }) => {
    const answers = Object.entries(ticks).map(([question, place]) => [question, place === NO_PREFERENCE ? null : places[place]]);
    return { clip, places, ...Object.fromEntries(answers) };
  };
  const votes = trials.filter(({ skipped }) => !skipped).map(vote);
  const skipped = trials.filter(({ skipped }) => skipped).map(({ clip }) => clip);
  return { ...data.header, participant, revision, votes, skipped };
}

/** The sitting in progress and the earlier participants' votes, kept in the browser so that they outlast the tab. */
class Sittings {
  current = null;
  earlier = [];
  safe = true; // false where the browser refuses to keep them

  load() {
    this.#withStorage((storage) => Object.assign(this, JSON.parse(storage.getItem(STORE))));
  }

  keep() {
    this.#withStorage((storage) => storage.setItem(STORE, JSON.stringify({ current: this.current, earlier: this.earlier })));
  }

  get trial() {
    return this.current?.trials[this.current.at];
  }

  /** The votes of everyone who has finished. */
  get finished() {
    return this.current && !this.trial ? [...this.earlier, votesOf(this.current)] : this.earlier;
  }

  #withStorage(use) {
    try {
      use(localStorage);
      this.safe = true;
    } catch {
      this.safe = false;
    }
  }
}
