// A step of a prototype model's replay: the paper's Figure 1.

const signed = (value) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(3);

/** Squeezes an SVG text into `width` if it is longer. */
function squeezeInto(text, width) {
  text.removeAttribute("textLength");
  text.setAttribute("lengthAdjust", "spacingAndGlyphs");
  if (text.getComputedTextLength() > width) text.setAttribute("textLength", width);
}

/** Writes names into the SVG texts that `selector` finds. */
function squeeze(root, selector, width, ...names) {
  write(root, selector, ...names);
  for (const text of root.querySelectorAll(selector)) squeezeInto(text, width);
}

/** The outline of each map, and the table of what each part of the observation counts for. */
function showReasons(replay, step, data) {
  for (const [who, outlines] of Object.entries(data.maps)) {
    for (const path of replay.querySelectorAll(`[data-map=${who}] .map path`)) {
      path.setAttribute("d", outlines[step] ?? "");
    }
  }
  reveal(replay.querySelector(".unmapped"), step >= data.maps.model?.length);
  write(replay, ".shares .value", ...data.values[step]);
  for (const [who, shares] of Object.entries(data.shares)) {
    replay.querySelectorAll(`[data-share=${who}]`).forEach((cell, part) => {
      const percent = `${Math.round(100 * (shares[step]?.[part] ?? 0))}%`;
      cell.textContent = step < shares.length ? percent : "–";
      cell.style.backgroundSize = `${percent} 3px`;
    });
  }
}

/** A row for each prototype, those that add most to the decision first. */
function listEveryTerm(table, step, data) {
  const sums = data.reasoning[step];
  write(table, ".heading", ...sums.actions.map((action) => data.weighed[action]));
  table.tBodies[0].replaceChildren();
  for (const index of [...sums.deciding.map((term) => term.index), ...sums.others]) {
    const similarity = data.similarities[step][index];
    const weights = sums.actions.map((action) => data.weights[index][action]);
    const terms = weights.map((weight) => `× ${signed(weight)} = ${signed(similarity * weight)}`);
    const row = table.tBodies[0].insertRow();
    [index, data.actions[data.owners[index]], similarity.toFixed(5), ...terms].forEach((text, at) => {
      Object.assign(row.insertCell(), { textContent: text, className: at < 2 ? "" : "number" });
    });
  }
}

function showDecision(replay, step, data) {
  const sums = data.reasoning[step];
  const [agent, model] = ["agent", "model"].map((who) => data.named[who][step]);
  for (const frame of replay.querySelectorAll(".frame")) frame.setAttribute("href", data.frames[step]);
  showReasons(replay, step, data);
  squeeze(replay, ".seen .agent-action", 250, agent);
  squeeze(replay, ".seen .model-action", 250, model);
  squeeze(replay, ".action", 106, ...sums.actions.map((action) => data.weighed[action]));
  replay.querySelectorAll(".nearest").forEach((row, rank) => {
    const term = sums.deciding[rank];
    const newest = document.querySelector(`#prototype-${term.index} .clip > :last-child`);
    const picture = row.querySelector("image");
    reveal(picture, newest);
    reveal(row.querySelector(".unpictured"), !newest);
    if (newest) picture.setAttribute("href", newest.getAttribute("href"));
    row.querySelector(".likeness").setAttribute("width", 112 * term.similarity);
    write(row, ".name", `Prototype ${term.index}`);
    squeeze(row, ".owner", 124, data.actions[data.owners[term.index]]);
    squeeze(row, ".numbers", 124, data.prototypeNumbers[term.index]);
    write(row, ".similarity", term.similarity.toFixed(5));
    write(row, ".weight", ...term.weights.map(signed));
    write(row, ".evidence", ...term.evidence.map(signed));
  });
  write(replay, ".others", sums.others.length ? `and ${sums.others.length} more, listed below` : "and no more");
  write(replay, ".rest", ...sums.rest.map(signed));
  write(replay, ".total", ...sums.total.map(signed));
  write(replay, ".row", data.firstRow + step);
  reveal(replay.querySelector(".unfamiliar"), !data.familiar[step]);
  listEveryTerm(replay.querySelector(".every-term table"), step, data);
  return data.table ? showActions(replay, step, data.table) : `Model: ${model}. Agent: ${agent}.`;
}

const WIDTHS = { ".flip text": 156, ".prototype .numbers": 372, ".examples .part :first-child": 134 };
for (const [selector, width] of Object.entries(WIDTHS)) {
  for (const text of document.querySelectorAll(selector)) squeezeInto(text, width);
}
for (const replay of document.querySelectorAll(".prototype-replay")) {
  startPlayer(replay, (step, data) => showDecision(replay, step, data));
}
