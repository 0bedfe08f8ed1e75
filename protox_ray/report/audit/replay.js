// A step of a failure beside the same step of its rescue. One that is over rests on its end.

function showTakes(replay, step, data) {
  const spoken = [...replay.querySelectorAll(".take")].map((figure, index) => {
    const take = data.takes[index];
    const at = Math.min(step, take.actions.length);
    const action = take.actions[at] ?? take.actions[0].map((_, part) => (part ? "" : take.ending));
    const others = data.takes.at(index - 1).actions[at];
    const seen = Math.min(at, take.actions.length - 1);
    write(figure, ".take-action", ...action);
    figure.querySelectorAll(".take-action").forEach((cell, part) => {
      cell.parentElement.classList.toggle("apart", at === step && !!others && others[part] !== action[part]);
    });
    const { mark } = take;
    figure.classList.toggle("at-mark", !!mark && mark.step <= step && step < mark.step + mark.length);
    write(figure, ".take-return", take.earned[at]);
    write(figure, ".state dd", ...take.states.map((feature) => typeset(feature[seen])));
    // Until they part, a rescue's pictures are those of its failure.
    const newest = ({ frames }) => frames.findLast(([taken]) => taken <= at);
    const frame = newest(take) ?? newest(data.takes[0]);
    if (frame) figure.querySelector("img").src = frame[1];
    return `${figure.querySelector("figcaption").textContent}: ${action.join(", ")}.`;
  });
  return spoken.join(" ");
}

for (const replay of document.querySelectorAll(".audit-replay")) {
  const { data, seek } = startPlayer(replay, (step, data) => showTakes(replay, step, data));
  for (const button of replay.querySelectorAll(".take-mark")) {
    button.addEventListener("click", () => seek(Number(button.dataset.step)));
  }
  seek(data.decisive);
}
