// The table of one linear leaf's gains.

const TINTS = { negative: "0 114 178", positive: "224 138 0" }; // the ends of palette.CONTINUOUS

/** Wires up `panel`, and returns what shows a leaf in it by its number. */
function startGains(panel, onPick) {
  const { leaves, spreads } = JSON.parse(panel.querySelector("script").textContent);
  const picker = panel.querySelector("select");
  picker.addEventListener("change", () => onPick(Number(picker.value)));
  return (number) => {
    const gains = leaves[number - 1];
    const effects = gains.map((row, feature) => row.map((gain) => Math.abs(gain) * (spreads[feature] ?? 0)));
    const largest = effects.flat().reduce((most, effect) => Math.max(most, effect)) || 1;
    picker.value = number;
    panel.querySelectorAll("tbody tr").forEach((row, feature) => {
      row.querySelectorAll("td").forEach((cell, part) => {
        const gain = gains[feature][part];
        const tint = TINTS[gain < 0 ? "negative" : "positive"];
        cell.textContent = gain ? typeset(gain) : "";
        cell.style.backgroundColor = `rgb(${tint} / ${(0.6 * effects[feature][part]) / largest})`;
      });
    });
  };
}
