// Saving a figure as SVG or PNG. A figure is one plot, or SVG panels that are set side by side.

const PNG_SCALE = 3;
const PNG_MAX_SIDE = 8000;
const PANEL_GAP = 20;
const PANELS_IN_A_ROW = 3;

/** The panels on one white sheet. Their looks are all in attributes, so none is lost. */
async function sheetOf(panels) {
  const sheet = drawn("svg", {});
  const paper = sheet.appendChild(drawn("rect", {}));
  let [x, y, right, bottom] = [0, 0, 0, 0];
  panels.forEach((panel, index) => {
    if (index % PANELS_IN_A_ROW === 0) [x, y] = [PANEL_GAP, bottom + PANEL_GAP];
    const { width, height } = panel.viewBox.baseVal;
    sheet.append(withAttributes(panel.cloneNode(true), { x, y, width, height }));
    [right, bottom] = [Math.max(right, x + width), Math.max(bottom, y + height)];
    x += width + PANEL_GAP;
  });
  for (const unseen of sheet.querySelectorAll("[visibility=hidden], .clip > :not(:last-child)")) {
    unseen.remove();
  }
  // The page's pictures are WebP, which few drawing programs read.
  for (const picture of sheet.querySelectorAll("image")) {
    picture.setAttribute("href", await asPng(picture.getAttribute("href"), 1));
  }
  const [width, height] = [right + PANEL_GAP, bottom + PANEL_GAP];
  withAttributes(sheet, { width, height, viewBox: `0 0 ${width} ${height}` });
  withAttributes(paper, { width, height, fill: "white" });
  return `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(sheet))}`;
}

async function asPng(uri, enlarged) {
  const image = new Image();
  image.src = uri;
  await image.decode();
  const scale = Math.min(enlarged, PNG_MAX_SIDE / Math.max(image.width, image.height));
  const canvas = document.createElement("canvas");
  [canvas.width, canvas.height] = [scale * image.width, scale * image.height];
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/png");
}

async function save(button) {
  const panels = [...button.closest("figure").querySelectorAll(".panel")];
  const picture = panels[0].src ?? (await sheetOf(panels));
  const name = button.parentElement.dataset.name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
  const link = document.createElement("a");
  link.download = `${name}.${button.dataset.save}`;
  link.href = button.dataset.save === "png" ? await asPng(picture, PNG_SCALE) : picture;
  link.click();
}

for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", () => save(button));
}
