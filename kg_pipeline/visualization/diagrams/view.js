// Draws a scene (see scene.py) with BokehJS. Labels reach the page only as canvas text and as `textContent`.

const MIN_LEGIBLE_SCALE = 0.45; // a scene that fits only below this scale opens on its first node instead
const FIRST_NODE_SCALE = 0.75;
const MAX_FIT_SCALE = 1.4;
const MIN_SEARCH_RESULT_SCALE = 1.2;
const DIMMED_ALPHA = 0.15;
const SAMPLES_PER_BEZIER = 16;
const TOOLTIP_OFFSET = 14; // pixels to the right of the pointer, and below it
const TOOLTIP_OFFSET_ABOVE = 8;

const container = document.querySelector("main");
const toField = (name) => ({ field: name });

/** Build a Bokeh data source with a column for each of `copiedKeys`, and one for each function of `computedColumns`. */
function buildDataSource(rows, copiedKeys, computedColumns = {}) {
  const data = {};
  for (const key of copiedKeys) data[key] = rows.map((row) => row[key]);
  for (const [key, computeValue] of Object.entries(computedColumns)) data[key] = rows.map(computeValue);
  return new Bokeh.ColumnDataSource({ data });
}

/** Replace some columns of a Bokeh data source. Only an assignment to `data` triggers a redraw. */
function updateColumns(source, columns) {
  source.data = { ...source.data, ...columns };
}

/** Get the x (axis 0) or y (axis 1) coordinate of each point. */
function getCoordinates(points, axis) {
  return points.map((point) => point[axis]);
}

/** Sample one axis of a cubic Bézier spline. Bokeh's Bézier glyph has one piece, so dashes would restart at each. */
function sampleSpline(points, axis) {
  const coordinates = getCoordinates(points, axis);
  const samples = [coordinates[0]];
  for (let index = 0; index + 3 < coordinates.length; index += 3) {
    const [start, firstControl, secondControl, end] = coordinates.slice(index, index + 4);
    for (let sample = 1; sample <= SAMPLES_PER_BEZIER; sample++) {
      const t = sample / SAMPLES_PER_BEZIER;
      const controlTerm = 3 * (1 - t) * t * ((1 - t) * firstControl + t * secondControl);
      samples.push((1 - t) ** 3 * start + controlTerm + t ** 3 * end);
    }
  }
  return samples;
}

class SceneView {
  matchedBoxIndices = null; // null while the search field is empty
  hoveredBoxIndex = null;

  constructor(scene) {
    this.scene = scene;
    this.xRange = new Bokeh.Range1d({ start: 0, end: 1 });
    this.yRange = new Bokeh.Range1d({ start: 1, end: 0 });
    this.curveSource = buildDataSource(scene.curves, ["color", "dashes"], {
      xs: (curve) => sampleSpline(curve.points, 0),
      ys: (curve) => sampleSpline(curve.points, 1),
      arrowhead_xs: (curve) => getCoordinates(curve.arrowhead, 0),
      arrowhead_ys: (curve) => getCoordinates(curve.arrowhead, 1),
      label_arrowhead_xs: (curve) => getCoordinates(curve.label_arrowhead, 0),
      label_arrowhead_ys: (curve) => getCoordinates(curve.label_arrowhead, 1),
    });
    this.boxSource = buildDataSource(scene.boxes, ["x", "y", "width", "height", "fill", "outline"]);
    this.textSource = buildDataSource(scene.texts, ["x", "y", "text", "color"], {
      font_weight: (text) => (text.is_bold ? "bold" : "normal"),
      align: (text) => (text.box_index === null ? "left" : "center"),
    });
    this.resetViewport();
    this.xRange.change.connect(() => {
      const hasZoomed = Math.abs(this.scale / this.styledScale - 1) > 1e-6; // panning needs no new styles
      if (hasZoomed) this.updateStyles();
    });
  }

  /** Screen pixels per scene pixel. */
  get scale() {
    return container.clientWidth / (this.xRange.end - this.xRange.start) || 1;
  }

  /** The scale at which the whole scene is visible. */
  get fitScale() {
    const { width, height } = this.scene;
    return Math.min(container.clientWidth / width, container.clientHeight / height, MAX_FIT_SCALE);
  }

  buildPlot() {
    const zoom = new Bokeh.WheelZoomTool({ modifiers: { ctrl: window !== parent } }); // a notebook must still scroll
    const pan = new Bokeh.PanTool();
    const plot = Bokeh.Plotting.figure({
      x_range: this.xRange, y_range: this.yRange, x_axis_type: null, y_axis_type: null,
      tools: [zoom, pan], active_scroll: zoom, active_drag: pan, toolbar_location: null, context_menu: null,
      sizing_mode: "stretch_both", outline_line_color: null, min_border: 0,
    });
    const [x, y, color, alpha] = ["x", "y", "color", "alpha"].map(toField);
    plot.multi_line({
      source: this.curveSource, xs: toField("xs"), ys: toField("ys"),
      line_color: color, line_alpha: alpha, line_width: toField("width"), line_dash: toField("dashes"),
    });
    for (const prefix of ["arrowhead", "label_arrowhead"]) {
      plot.patches({
        source: this.curveSource, xs: toField(`${prefix}_xs`), ys: toField(`${prefix}_ys`),
        fill_color: color, fill_alpha: alpha, line_color: null,
      });
    }
    plot.rect({
      source: this.boxSource, x, y, width: toField("width"), height: toField("height"), border_radius: 6,
      fill_color: toField("fill"), fill_alpha: alpha, line_color: toField("outline"), line_alpha: alpha,
    });
    plot.text({
      source: this.textSource, x, y, text: toField("text"), text_color: color, text_alpha: alpha,
      text_font: { value: this.scene.font_family }, text_font_size: toField("font_size"),
      text_font_style: toField("font_weight"), text_align: toField("align"), text_baseline: "middle",
    });
    return plot;
  }

  /** Dim whatever is neither hovered nor matched, and rescale text and lines, which Bokeh sizes in screen pixels. */
  updateStyles() {
    const { boxes, texts, curves } = this.scene;
    const scale = this.scale;
    this.styledScale = scale;
    const isHovering = this.hoveredBoxIndex !== null;
    const selectedIndices = isHovering ? [this.hoveredBoxIndex] : this.matchedBoxIndices;
    const opaqueIndices = new Set(isHovering ? boxes[this.hoveredBoxIndex].related_box_indices : selectedIndices);
    const getAlpha = (isOpaque) => (selectedIndices === null || isOpaque ? 1 : DIMMED_ALPHA);
    updateColumns(this.curveSource, {
      alpha: curves.map((curve) => getAlpha(selectedIndices?.some((index) => curve.box_indices.includes(index)))),
      width: curves.map((curve) => curve.width * scale),
    });
    updateColumns(this.boxSource, { alpha: boxes.map((_, index) => getAlpha(opaqueIndices.has(index))) });
    updateColumns(this.textSource, {
      alpha: texts.map((text) => getAlpha(text.box_index === null || opaqueIndices.has(text.box_index))),
      font_size: texts.map((text) => `${text.font_size * scale}px`),
    });
  }

  centerViewport({ x, y }, scale) {
    if (!scale) return; // a hidden notebook cell has no size
    const width = container.clientWidth / scale;
    const height = container.clientHeight / scale;
    this.xRange.setv({ start: x - width / 2, end: x + width / 2 });
    this.yRange.setv({ start: y + height / 2, end: y - height / 2 });
  }

  fitViewport() {
    const { left, top, width, height } = this.scene;
    this.centerViewport({ x: left + width / 2, y: top + height / 2 }, this.fitScale);
  }

  resetViewport() {
    if (this.fitScale >= MIN_LEGIBLE_SCALE || !container.clientWidth) this.fitViewport();
    else this.centerViewport(this.scene.boxes[0], FIRST_NODE_SCALE);
    this.updateStyles();
  }

  /** Find the index of the box under a pointer event, or null. */
  findBoxIndex({ clientX, clientY }) {
    const bounds = container.getBoundingClientRect();
    const x = this.xRange.start + (clientX - bounds.left) / this.scale;
    const y = this.yRange.end + (clientY - bounds.top) / this.scale;
    const containsPointer = (box) => Math.abs(x - box.x) <= box.width / 2 && Math.abs(y - box.y) <= box.height / 2;
    const index = this.scene.boxes.findIndex(containsPointer);
    return index < 0 ? null : index;
  }
}

function enableHover(view) {
  const tooltip = document.querySelector("[role=tooltip]");
  function handlePointerEvent(event) {
    const boxIndex = event.buttons || event.type === "pointerleave" ? null : view.findBoxIndex(event);
    tooltip.hidden = boxIndex === null;
    if (boxIndex !== null) {
      tooltip.textContent = view.scene.boxes[boxIndex].tooltip_lines.join("\n");
      const fitsBelow = event.clientY + TOOLTIP_OFFSET + tooltip.offsetHeight <= innerHeight;
      const left = Math.min(event.clientX + TOOLTIP_OFFSET, innerWidth - tooltip.offsetWidth);
      const top = event.clientY + (fitsBelow ? TOOLTIP_OFFSET : -TOOLTIP_OFFSET_ABOVE - tooltip.offsetHeight);
      tooltip.style.left = `${Math.max(0, left)}px`;
      tooltip.style.top = `${Math.max(0, top)}px`;
    }
    if (boxIndex !== view.hoveredBoxIndex) {
      view.hoveredBoxIndex = boxIndex;
      view.updateStyles();
    }
  }
  container.addEventListener("pointermove", handlePointerEvent);
  container.addEventListener("pointerleave", handlePointerEvent);
}

function enableSearch(view) {
  const searchField = document.querySelector("input");
  const matchCountOutput = document.querySelector("output");
  const normalizeText = (text) => text.replaceAll("_", " ").toLowerCase();
  const { boxes } = view.scene;
  let nextMatch = 0;
  searchField.addEventListener("input", () => {
    const query = normalizeText(searchField.value.trim());
    const isMatch = (index) => normalizeText(boxes[index].search_text).includes(query);
    view.matchedBoxIndices = query ? [...boxes.keys()].filter(isMatch) : null;
    matchCountOutput.textContent = query ? `${view.matchedBoxIndices.length} found` : "";
    nextMatch = 0;
    view.updateStyles();
  });
  searchField.addEventListener("keydown", ({ key }) => {
    const matches = view.matchedBoxIndices;
    if (key !== "Enter" || !matches?.length) return;
    view.centerViewport(boxes[matches[nextMatch]], Math.max(view.scale, MIN_SEARCH_RESULT_SCALE));
    nextMatch = (nextMatch + 1) % matches.length;
  });
}

async function showScene(scene) {
  const view = new SceneView(scene);
  enableHover(view);
  enableSearch(view);
  document.querySelector("button").addEventListener("click", () => view.fitViewport());
  new ResizeObserver(() => view.resetViewport()).observe(container);
  await Bokeh.Plotting.show(view.buildPlot(), container);
  container.removeAttribute("aria-busy");
}
