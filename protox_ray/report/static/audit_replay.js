// A step of a failure beside the same step of its rescue. One that is over rests on its end.

function showTakes(replay, step, data) {
  const spoken = [...replay.querySelectorAll(".take")].map((figure, index) => {
    const take = data.takes[index];
    const at = Math.min(step, take.actions.length);
    const action = take.actions[at] ?? take.ending;
    const seen = Math.min(at, take.actions.length - 1);
    const state = data.features.map((name, row) => `${name}\u00a0${take.states[row][seen]}`);
    write(figure, ".take-action", action);
    write(figure, ".take-return", take.earned[at]);
    write(figure, ".take-state", state.join(" · "));
    // Until they part, a rescue's pictures are those of its failure.
    const newest = ({ frames }) => frames.findLast(([taken]) => taken <= at);
    const frame = newest(take) ?? newest(data.takes[0]);
    if (frame) figure.querySelector("img").src = frame[1];
    return `${figure.querySelector("figcaption").textContent}: ${action}.`;
  });
  return spoken.join(" ");
}

for (const replay of document.querySelectorAll(".audit-replay")) {
  const slider = replay.querySelector("input[type=range]");
  const button = replay.querySelector(".to-decisive");
  let decisive;
  startPlayer(replay, (step, data) => {
    decisive = data.decisive;
    return showTakes(replay, step, data);
  });
  button.addEventListener("click", () => {
    slider.value = decisive;
    slider.dispatchEvent(new Event("input"));
  });
  button.click();
}
