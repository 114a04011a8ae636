const TRAIL = 8; // frames

// In order of precedence; a label that would cover another is left out until the reader zooms in.
function spaced(chart, order, x, y, names) {
  const { x_range, y_range } = chart, boxes = [];
  return order.filter((item) => {
    const left = ((x[item] - x_range.start) / (x_range.end - x_range.start)) * (chart.inner_width || 700);
    const top = ((y[item] - y_range.start) / (y_range.end - y_range.start)) * (chart.inner_height || 480);
    const right = left + 14 + 6.2 * names[item].length;
    if (!(left >= 0 && top >= 0) || boxes.some((box) => left < box.right && right > box.left && Math.abs(top - box.top) < 13)) return false;
    return boxes.push({ left, right, top });
  });
}

export default function (page, caller) {
  const { names, points, homes, slider, reports } = page, count = names.length, all = [...names.keys()];
  if (caller.event_name === "button_click") return download("changes.csv", page.csv);
  if (caller.event_name === "tap") return void (slider.value = Math.max(0, Math.min(reports.length - 1, Math.round(caller.x))));
  const frame = Math.min(Math.round(slider.value), reports.length - 1), epoch = page.epochs[frame];
  const read = (array, index, axis) => all.map((item) => array[2 * (index * count + item) + axis]);
  const [x, y, home_x, home_y] = [read(points, frame, 0), read(points, frame, 1), read(homes, epoch, 0), read(homes, epoch, 1)];
  const wanted = page.search.value_input.trim().toLowerCase();
  const found = names.map((name) => name.toLowerCase().includes(wanted));
  const movers = all.filter((item) => page.moved[frame * count + item]);
  const colour = all.map((item) => page.palette[page.tints[epoch * count + item]]);
  page.items.data = { x, y, home_x, home_y, colour, name: names, alpha: found.map((is) => (is ? 0.9 : 0.1)) };
  // An item that has vanished is marked where it was.
  const [at_x, at_y] = [[x, home_x], [y, home_y]].map(([now, home]) => now.map((value, k) => (Number.isNaN(value) ? home[k] : value)));
  page.rings.data = { x: movers.map((item) => at_x[item]), y: movers.map((item) => at_y[item]) };
  const followed = wanted ? all.filter((item) => found[item]).slice(0, 30) : movers;
  const trail = (item, axis) =>
    Array.from({ length: TRAIL + 1 }, (_, k) => points[2 * ((frame - TRAIL + k) * count + item) + axis]).filter(Number.isFinite);
  page.trails.data = { xs: followed.map((item) => trail(item, 0)), ys: followed.map((item) => trail(item, 1)), colour: followed.map((item) => colour[item]) };
  const present = all.filter((item) => found[item] && !Number.isNaN(x[item]));
  const named = spaced(page.chart, [...new Set([...followed, ...present])], at_x, at_y, names);
  page.labels.data = { x: named.map((item) => at_x[item]), y: named.map((item) => at_y[item]), name: named.map((item) => names[item]) };
  page.report.text = reports[frame];
  page.cursor.location = frame;
}
