const BINS = 1500, MOST_OVERLAID = 150;

function timeOf(clock, sample) {
  const k = clock.changes.findLastIndex((change) => change <= sample);
  return clock.origins[Math.max(k, 0)] + sample * clock.step;
}

// Samples from `first` to `stop` as a line of each bin's extremes, so that peaks stay.
function thinned(track, first, stop, bins, place) {
  const low = Math.max(0, Math.floor(first / track.each));
  const high = Math.min(track.values.length, Math.ceil(stop / track.each));
  const width = Math.max(1, Math.ceil((high - low) / bins)), x = [], y = [];
  for (let at = low; at < high; at += width) {
    let least = at, most = at;
    for (let k = at + 1; k < Math.min(at + width, high); k++) {
      if (track.values[k] < track.values[least] || Number.isNaN(track.values[least])) least = k;
      if (track.values[k] > track.values[most] || Number.isNaN(track.values[most])) most = k;
    }
    for (const k of least === most ? [least] : [Math.min(least, most), Math.max(least, most)]) {
      x.push(place(k * track.each));
      y.push(track.values[k] + track.base);
    }
  }
  return { x, y };
}

function drawSeries({ tracks, clock, range }) {
  const first = (range.start - Math.max(...clock.origins)) / clock.step - 1;
  const stop = (range.end - Math.min(...clock.origins)) / clock.step + 2;
  for (const track of tracks) track.drawn.data = thinned(track, first, stop, BINS, (k) => timeOf(clock, k));
}

function drawChoice({ picks, tracks, shapes, marks, caption, button, clock, window, lag }) {
  const { start, colour, when, family } = picks.data, chosen = Array.from(picks.selected.indices);
  const lines = { xs: [], ys: [], colour: [], alpha: [] };
  function add(pick, margin, tint, alpha) {
    const first = start[pick];
    const line = thinned(tracks[0], first - margin, first + window + margin, 600, (k) => (k - first) * lag);
    lines.xs.push(line.x), lines.ys.push(line.y), lines.colour.push(tint), lines.alpha.push(alpha);
  }
  const shown = chosen.length ? chosen.filter((_, k) => k % Math.ceil(chosen.length / MOST_OVERLAID) === 0) : [0];
  if (shown.length === 1) add(shown[0], window, "#b4b4b4", 1);
  for (const pick of shown) add(pick, 0, colour[pick], Math.max(0.15, shown.length ** -0.4));
  shapes.data = lines;
  marks.data = {
    left: chosen.map((pick) => timeOf(clock, start[pick])),
    right: chosen.map((pick) => timeOf(clock, start[pick] + window)),
    colour: chosen.map((pick) => colour[pick]),
  };
  const kind = family[shown[0]] < 0 ? "a discord" : `family ${family[shown[0]]}`;
  caption.text = shown.length === 1
    ? `${chosen.length ? "" : "The first pick: "}${when[shown[0]]}, ${kind}, with what surrounds it in grey.`
    : `${chosen.length} picks, overlaid${shown.length < chosen.length ? ` (${shown.length} drawn)` : ""}.`;
  button.label = chosen.length ? `Export the ${chosen.length} chosen as CSV` : "Export all picks as CSV";
}

function choose(picks, test) {
  picks.selected.indices = [...picks.data.start.keys()].filter(test);
}

export default function (page, caller) {
  const { picks } = page, event = caller.event_name, opened = "roots" in caller; // the document calls once
  if (caller === page.range || opened) drawSeries(page);
  if (!picks || caller === page.range) return;
  if (caller === page.select) {
    const paint = page.paints.find(([name]) => name === page.select.value)[1];
    picks.data = { ...picks.data, colour: Array.from(paint.codes, (code) => paint.palette[code]) };
    page.legend.text = paint.legend;
  } else if (event === "tap") {
    return choose(picks, (pick) => picks.data.family[pick] === caller.origin.tags[0]);
  } else if (event === "selectiongeometry") {
    const { x0, x1 } = caller.geometry, length = page.window * page.clock.step;
    return choose(picks, (pick) => picks.data.time[pick] + length > Math.min(x0, x1) && picks.data.time[pick] < Math.max(x0, x1));
  } else if (event === "button_click") {
    const [header, ...rows] = page.csv.trimEnd().split("\n"), chosen = Array.from(picks.selected.indices, (pick) => picks.data.row[pick]);
    return download("picks.csv", [header, ...(chosen.length ? chosen.sort((a, b) => a - b).map((row) => rows[row]) : rows), ""].join("\n"));
  }
  drawChoice(page);
}
