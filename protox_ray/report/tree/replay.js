// A step of a tree's replay: the path lights up in the diagram, and is spelt out under it.

// The part of a card's width that a diagram has with the step's actions beside it.
const BESIDE = 0.56;

function showPath(list, leaf, margins) {
  const way = wayTo(leaf);
  const rows = way.slice(0, -1).map((split, depth) => {
    const terms = split.terms.flatMap((term) => [written("span", ...breakable(term)), " "]);
    const answer = way[depth + 1] === split.children[0] ? "yes" : "no";
    const margin = typeof margins[depth] === "number" ? `margin ${typeset(margins[depth])}` : "";
    return written("li", written("b", answer), written("code", ...terms), written("small", margin));
  });
  list.replaceChildren(...rows);
  // It never shrinks by itself, so that the controls under it keep still.
  list.parentElement.style.minHeight = `${list.parentElement.offsetHeight}px`;
}

const film = JSON.parse(document.querySelector("#film")?.textContent ?? "null");

/** The newest picture. Past the last one, that is dimmed. */
function showScene(scene, step) {
  const index = Math.min(Math.floor(step / film.stride), film.frames.length - 1);
  const over = step >= film.stride * film.frames.length;
  scene.querySelector("img").src = film.frames[index];
  scene.classList.toggle("over", over);
  write(scene, ".note", `${over ? "The pictures end at" : "The picture is of"} step ${index * film.stride}.`);
}

function startTreeReplay(replay) {
  const figure = replay.querySelector("figure");
  const path = replay.querySelector(".path");
  const gains = replay.querySelector(".gains");
  const showGains = gains && startGains(gains, (number) => diagram.mark(diagram.leaves[number - 1]));
  const diagram = new Diagram(figure, visit);
  let width;

  function showLeaf(leaf, margins) {
    diagram.light(leaf);
    showGains?.(leaf.number);
    showPath(path, leaf, margins ?? []);
    write(replay, ".leaf-number", leaf.number);
    replay.classList.toggle("unvisited", !margins);
  }

  /** Moves the replay to a step at `leaf`. If it has none, the way there is shown by itself. */
  function visit(leaf) {
    const steps = player.data.leaf.map((node) => diagram.nodes[node]);
    const step = steps[player.step()] === leaf ? player.step() : steps.indexOf(leaf);
    player.seek(step < 0 ? player.step() : step);
    if (step < 0) showLeaf(leaf);
  }

  function fit() {
    if (width === replay.clientWidth) return;
    width = replay.clientWidth;
    path.parentElement.style.minHeight = "";
    replay.classList.toggle("wide", !diagram.across(BESIDE * width) && !!diagram.across(width - 40));
    diagram.fit();
  }

  fit();
  addEventListener("resize", fit);
  addEventListener("seek", ({ detail: id }) => {
    const leaf = diagram.leaves.find(({ number }) => id === `${figure.dataset.name}-leaf-${number}`);
    if (leaf) diagram.mark(leaf);
  });
  const player = startPlayer(replay, (step, data) => {
    showLeaf(diagram.nodes[data.leaf[step]], data.margins[step]);
    if (film) showScene(replay.querySelector(".scene"), step);
    write(replay, ".state dd", ...data.states[step].map(typeset));
    return showActions(replay, step, data.table);
  });
}

document.querySelectorAll(".tree-replay").forEach(startTreeReplay);
