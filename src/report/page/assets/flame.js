// The flame graph, from the data that flame.c writes. Callers are above what they call.

const ROW_HEIGHT = 20;
const NARROWEST = 1.5; // pixels; narrower frames appear on zooming
const IMAGE_HUES = [24, 205, 145, 275, 48, 180, 335, 95];
const [OLD, NEW, MOVED] = [0, 1, 2];

const grouped = (count) => count.toLocaleString("en-US");
const signed = (change) => (change > 0 ? "+" : "") + grouped(change);

function percent(part, whole) {
  const share = (100 * Number(part)) / Number(whole) || 0;
  return share !== 0 && Math.abs(share) < 0.01 ? `${share.toPrecision(1)}%` : `${share.toFixed(2)}%`;
}

function readFrames(data, functions) {
  const frames = [];
  for (const text of data.frames) {
    const [parent, label, calls, ...amounts] = text.split(" ");
    const target = functions[data.labels[label]];
    const { name, image } = target ?? { name: data.labels[label][0], image: data.labels[label][1] };
    const frame = { index: frames.length, name, image, target, calls: BigInt(calls), parent: frames[parent], children: [] };
    frame.depth = frame.parent ? frame.parent.depth + 1 : 0;
    frame.total = data.series.map((_, series) => BigInt(amounts[2 * series]));
    frame.own = data.series.map((_, series) => BigInt(amounts[2 * series + 1]));
    frame.parent?.children.push(frame);
    frames.push(frame);
  }
  return frames;
}

function tint(hue, vivid, depth) {
  return `--hue:${hue};--vivid:${vivid};--depth:${depth.toFixed(2)}`;
}

// How the frames of one profile are sized, coloured and described.
function profileStyle(data, frames) {
  const weights = new Map();
  for (const { image, own } of frames.slice(1)) weights.set(image, (weights.get(image) ?? 0) + Number(own[0]));
  const images = [...weights.keys()].sort((a, b) => weights.get(b) - weights.get(a)).slice(0, IMAGE_HUES.length);
  return {
    widths: data.series.map(({ name }, series) => [name, [series]]),
    legend: images.map((image, index) => [image, tint(IMAGE_HUES[index], 1, 0.7)]),
    colour({ name, image }) {
      const hash = [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 1009, 0) / 1009;
      const hue = IMAGE_HUES[images.indexOf(image)];
      return hue === undefined ? tint(220, 0.15, 0.3) : tint(Math.round(hue + 22 * (hash - 0.5)), 1, 0.45 + 0.4 * hash);
    },
    describe(frame, [series]) {
      const { name, unit } = data.series[series];
      const whole = frames[0].total[series];
      const amount = (count) => `${grouped(count)} (${percent(count, whole)})`;
      const parts = [`${amount(frame.total[series])} ${unit ? `${unit} of ` : ""}${name}`];
      if (data.hasStacks && frame.parent) parts.push(`${amount(frame.own[series])} its own`);
      if (frame.calls) parts.push(`${grouped(frame.calls)} ${frame.calls === 1n ? "call" : "calls"}`);
      return parts.join("  ·  ");
    },
  };
}

// The same for a comparison.
function diffStyle(data, frames) {
  const change = (amounts) => amounts[NEW] - amounts[OLD];
  const largest = frames.reduce((most, frame) => Math.max(most, Math.abs(Number(change(frame.total)))), 0);
  const widths = [["old + new", [OLD, NEW]], ["new", [NEW]], ["old", [OLD]]];
  return {
    widths: frames[0].total[MOVED] ? [...widths, ["change", [MOVED]]] : widths,
    legend: [["more", tint(2, 1, 1)], ["the same", tint(220, 0.15, 0)], ["less", tint(213, 1, 1)]],
    colour(frame) {
      const amount = Number(change(frame.total));
      const strength = Math.sqrt(Math.abs(amount) / largest);
      return amount === 0 ? tint(220, 0.15, 0) : tint(amount > 0 ? 2 : 213, 0.5 + strength / 2, strength);
    },
    describe({ total, own, parent }) {
      const relative = total[OLD] ? (change(total) > 0 ? "+" : "") + percent(change(total), total[OLD]) : "new";
      const { name, unit } = data.series[0];
      const parts = [`${signed(change(total))} (${relative}) ${unit ? `${unit} of ` : ""}${name}`];
      parts.push(`${grouped(total[OLD])} → ${grouped(total[NEW])}`);
      if (data.hasStacks && parent) parts.push(`${signed(change(own))} its own`);
      return parts.join("  ·  ");
    },
  };
}

class Flame {
  constructor(section, article) {
    this.data = JSON.parse(section.firstElementChild.textContent);
    this.frames = readFrames(this.data, article.functions);
    this.style = (this.data.isDiff ? diffStyle : profileStyle)(this.data, this.frames);
    this.article = article;
    this.view = article.view;
    this.events = this.data.isDiff ? [] : this.data.series.map(({ name }) => name);
    this.widthKey = this.data.isDiff ? "width" : "event";
    this.zoomed = this.selected = this.frames[0];
    section.replaceChildren(this.buildToolbar(), this.buildGraph(), this.buildDetails(), this.buildLegend());
    this.show();
    let drawnWidth = this.layer.clientWidth;
    new ResizeObserver(() => {
      if (drawnWidth !== this.layer.clientWidth) this.draw();
      drawnWidth = this.layer.clientWidth;
    }).observe(this.layer);
  }

  show() {
    const [width, query] = [this.view.get(this.widthKey), this.view.get("search")];
    const choice = Math.max(0, this.style.widths.findIndex(([title]) => title === width));
    const isResized = this.series !== this.style.widths[choice][1];
    this.widthChoice.selectedIndex = choice;
    if (isResized) this.measure();
    if (this.search.value !== query) this.search.value = query;
    const asked = this.frames[Number(this.view.get("zoom"))];
    const zoomed = asked?.width ? asked : this.frames[0];
    const hasMoved = isResized || zoomed !== this.zoomed;
    if (hasMoved) this.zoomed = this.selected = zoomed;
    if (isResized || query !== this.query) this.find((this.query = query));
    else if (hasMoved) this.draw();
    if (hasMoved) zoomed.parent ? (this.graph.scrollTop = (zoomed.depth - 2) * ROW_HEIGHT) : this.scrollPastTrunk();
  }

  // The start-up code above the first real fork says nothing.
  scrollPastTrunk() {
    let [frame] = this.frames;
    while (frame.children[0]?.width > 0.95 * frame.width) [frame] = frame.children;
    this.graph.scrollTop = (frame.depth - 2) * ROW_HEIGHT;
  }

  buildToolbar() {
    const label = this.data.isDiff ? "Width" : "Event";
    const choices = this.style.widths.map(([title]) => new Option(`${label}: ${title}`, title));
    this.widthChoice = element("select", { ariaLabel: label, autocomplete: "off" }, ...choices);
    this.widthChoice.onchange = ({ target }) => this.view.go({ [this.widthKey]: target.selectedIndex ? target.value : "", sort: "" });
    this.search = element("input", { type: "search", autocomplete: "off", placeholder: "Search  /", ariaLabel: "Search the flame graph" });
    this.search.oninput = () => this.view.go({ search: this.search.value }, true);
    this.search.addEventListener("keydown", ({ key }) => key === "Enter" && this.goToNextMatch());
    this.found = element("output", { className: "note" });
    this.origin = element("small");
    this.reset = element("button", { className: "button", onclick: () => this.zoom(this.frames[0]) }, "Reset zoom");
    const title = element("h2", {}, this.data.hasStacks ? "Calling contexts" : "Images and functions");
    const spacer = element("span", { className: "spacer" });
    const parts = [title, this.origin, spacer, this.found, this.search, this.widthChoice, this.reset];
    return element("div", { className: "toolbar" }, ...parts);
  }

  buildGraph() {
    this.layer = element("div", { className: "frames", ariaHidden: "true" });
    const properties = { className: "graph", tabIndex: 0, role: "application", ariaLabel: "Flame graph" };
    this.graph = element("div", properties, this.layer);
    this.graph.onclick = ({ target }) => target.frame && this.zoom(target.frame);
    this.graph.onmouseover = ({ target }) => this.describe(target.frame ?? this.selected);
    this.graph.onmouseleave = () => this.describe(this.selected);
    this.graph.onkeydown = (event) => this.press(event);
    return this.graph;
  }

  buildDetails() {
    this.details = element("div", { className: "details", ariaLive: "polite" });
    return this.details;
  }

  buildLegend() {
    const items = this.style.legend.map(([text, style]) =>
      element("span", {}, element("i", { className: "swatch", style }), text),
    );
    if (this.data.omitted) items.push(element("span", {}, `${grouped(this.data.omitted)} narrow frames left out`));
    const keys = element("span", { className: "keys" }, "Arrows move · Enter zooms · Esc resets · c shows code");
    return element("div", { className: "legend" }, ...items, keys);
  }

  measure() {
    this.series = this.style.widths[this.widthChoice.selectedIndex][1];
    for (const frame of this.frames) frame.width = this.series.reduce((sum, i) => sum + Number(frame.total[i]), 0);
    for (const frame of this.frames) frame.children.sort((a, b) => b.width - a.width);
    const { source } = this.data.series[this.series[0]];
    Object.assign(this.origin, { className: `origin ${source}`, textContent: source });
  }

  // What a match calls is part of it, so matches inside a match are not counted again.
  find() {
    const query = this.query.trim();
    const matches = query && searchFor(query);
    let width = 0;
    for (const frame of this.frames) {
      frame.matches = query !== "" && frame.width > 0 && !!frame.parent && matches(frame.target ?? frame.name);
      frame.isCovered = frame.parent?.matches || frame.parent?.isCovered;
      if (frame.matches && !frame.isCovered) width += frame.width;
    }
    this.matches = this.frames.filter((frame) => frame.matches && !frame.isCovered).sort((a, b) => b.width - a.width);
    const share = `${this.data.omitted ? "at least " : ""}${percent(width, this.frames[0].width)}`;
    const none = this.data.omitted ? "No match among the frames kept" : "No match";
    this.found.textContent = query === "" ? "" : width ? `Matches: ${share}` : none;
    this.layer.classList.toggle("searching", query !== "");
    this.draw();
  }

  goToNextMatch() {
    if (this.matches.length) this.zoom(this.matches[(this.matches.indexOf(this.zoomed) + 1) % this.matches.length]);
  }

  zoom(frame) {
    this.view.go({ zoom: frame.index ? `${frame.index}` : "" });
    this.select(frame);
  }

  draw() {
    const full = this.layer.clientWidth;
    const scale = full / (this.zoomed.width || 1);
    const boxes = document.createDocumentFragment();
    let deepest = 0;
    this.boxes = new Map();
    const place = (frame, left, width, kind) => {
      frame.colour ??= this.style.colour(frame);
      const style = `left:${left}px;width:${width}px;top:${frame.depth * ROW_HEIGHT}px;${frame.colour}`;
      const className = `frame ${kind} ${frame.matches ? "match" : ""}`;
      const box = element("div", { className, style, frame }, width > 28 ? frame.name : "");
      this.boxes.set(frame, boxes.appendChild(box));
      deepest = Math.max(deepest, frame.depth);
    };
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) place(frame, 0, full, "above");
    for (const pending = [[this.zoomed, 0]]; pending.length; ) {
      let [frame, left] = pending.pop();
      place(frame, left, frame === this.zoomed ? full : frame.width * scale, "");
      for (const child of frame.children) {
        if (child.width * scale < NARROWEST) break;
        pending.push([child, left]);
        left += child.width * scale;
      }
    }
    this.layer.style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
    this.layer.replaceChildren(boxes);
    this.reset.disabled = !this.zoomed.parent;
    this.select(this.selected);
  }

  select(frame) {
    this.boxes.get(this.selected)?.classList.remove("selected");
    this.selected = frame;
    this.boxes.get(frame)?.classList.add("selected");
    this.describe(frame);
  }

  describe(frame) {
    const title = element("div", {}, element("b", {}, frame.target ? this.article.linkTo(frame.target) : frame.name));
    if (frame.image && frame.image !== frame.name) title.append(element("span", { className: "dim" }, `  ${frame.image}`));
    const figures = element("div", {}, this.style.describe(frame, this.series));
    this.details.replaceChildren(title, figures);
  }

  press(event) {
    const { selected } = this;
    const siblings = selected.parent?.children ?? [];
    const move = (frame) => {
      if (!frame?.width) return;
      // A frame that is too narrow, or beside the zoomed one, has to be brought into view.
      this.boxes.has(frame) ? this.select(frame) : this.zoom(frame);
      this.boxes.get(frame).scrollIntoView({ block: "nearest" });
    };
    const action = {
      ArrowUp: () => move(selected.parent),
      ArrowDown: () => move(selected.children.find((child) => this.boxes.has(child)) ?? selected.children[0]),
      ArrowLeft: () => move(siblings[siblings.indexOf(selected) - 1]),
      ArrowRight: () => move(siblings[siblings.indexOf(selected) + 1]),
      Enter: () => this.zoom(selected),
      Escape: () => this.zoom(this.frames[0]),
      c: () => {
        this.describe(selected);
        this.details.querySelector("a")?.click();
      },
    }[event.key];
    if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      action();
    }
  }
}
