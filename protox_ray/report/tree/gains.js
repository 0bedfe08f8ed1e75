// One linear leaf's gains, in as many tables as it takes to show every column.

const TINTS = { negative: "0 114 178", positive: "224 138 0" }; // the ends of palette.CONTINUOUS
// In pixels: the least for the features' names, a column, and what a sheet of paper has room for.
const [NAMES_WIDTH, COLUMN_WIDTH, PAPER_WIDTH] = [110, 74, 600];

const headingOf = (name, attributes) => withAttributes(written("th", ...breakable(name)), attributes);

/** An empty table for some `parts` of the action. Each cell knows its feature and its part. */
function gainTable({ actions, features, groups, limbs }, parts) {
  const headings = parts.map((part) => headingOf(actions[part], { scope: "col", class: "number" }));
  const rows = [...features, "offset"].map((name, feature) => {
    const cells = parts.map((part) => Object.assign(written("td"), { className: "number", feature, part }));
    return written("tr", headingOf(name, { scope: "row" }), ...cells);
  });
  const head = written("thead", written("tr", written("td"), ...headings));
  const body = (group) => {
    const own = rows.filter((_, feature) => groups?.[feature] === group);
    return withAttributes(written("tbody", ...own), group ? { "data-group": group } : {});
  };
  const bodies = [...new Set(groups), undefined].map(body);
  const caption = limbs ? [written("caption", limbs[parts[0]])] : [];
  return withAttributes(written("table", ...caption, head, ...bodies), { class: "data" });
}

/** Wires up `panel`, and returns what shows a leaf in it by its number. */
function startGains(panel, onPick) {
  const data = JSON.parse(panel.querySelector("script").textContent);
  const [picker, tables] = [panel.querySelector("select"), panel.querySelector(".gain-tables")];

  function show(number) {
    const gains = data.leaves[number - 1];
    const effects = gains.map((row, feature) => row.map((gain) => Math.abs(gain) * (data.spreads[feature] ?? 0)));
    const largest = effects.flat().reduce((most, effect) => Math.max(most, effect)) || 1;
    picker.value = number;
    for (const cell of tables.querySelectorAll("tbody td")) {
      const gain = gains[cell.feature][cell.part];
      const tint = TINTS[gain < 0 ? "negative" : "positive"];
      cell.textContent = gain ? typeset(gain) : "";
      cell.style.backgroundColor = `rgb(${tint} / ${(0.6 * effects[cell.feature][cell.part]) / largest})`;
    }
    for (const group of tables.querySelectorAll("[data-group], [data-group] tr")) {
      group.hidden = !group.querySelector("td:not(:empty)");
    }
  }

  /** Shares each limb's columns evenly among the fewest tables that fit `width`. */
  function fit(width) {
    const room = Math.max(Math.floor((width - NAMES_WIDTH) / COLUMN_WIDTH), 1);
    const shared = [...new Set(data.limbs ?? [undefined])].flatMap((limb) => {
      const parts = [...data.actions.keys()].filter((part) => data.limbs?.[part] === limb);
      const each = Math.ceil(parts.length / Math.ceil(parts.length / room));
      return parts.flatMap((_, at) => (at % each ? [] : [parts.slice(at, at + each)]));
    });
    tables.classList.toggle("by-limb", Boolean(data.limbs));
    tables.replaceChildren(...shared.map((parts) => gainTable(data, parts)));
    show(Number(picker.value));
  }

  picker.addEventListener("change", () => onPick(Number(picker.value)));
  addEventListener("beforeprint", () => fit(PAPER_WIDTH));
  for (const change of ["afterprint", "resize"]) addEventListener(change, () => fit(tables.clientWidth));
  fit(tables.clientWidth);
  return show;
}
