// The panel about one function: its figures, callers, callees and code. Any function has the first three, since they
// are its rows of the other panels. code.c writes the code of some.

class CodePanel {
  constructor(section, article) {
    this.article = article;
    this.panes = [...section.querySelectorAll(".function")].map((pane) => {
      const target = article.functions[pane.dataset.function];
      const tables = [...pane.querySelectorAll("table")].map((table) => Object.assign(article.tables.get(table), { subject: target }));
      return { pane, target, tables, isOwn: pane.matches(".own") };
    });
    this.choices = element("nav", { className: "choices", ariaLabel: "Functions whose code is here", hidden: !this.panes.length });
    this.heading = element("h2", { tabIndex: -1 });
    this.summary = element("div");
    this.relations = element("div", { className: "relations" });
    const panes = this.panes.map(({ pane }) => pane);
    this.body = element("div", { className: "subject" }, this.heading, this.summary, ...panes);
    section.replaceChildren(this.choices, this.body);
    this.choices.onkeydown = (event) => this.press(event);
  }

  press(event) {
    const links = [...this.choices.querySelectorAll("a")];
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    links.at((links.indexOf(event.target) + step) % links.length).click();
    this.choices.querySelector("[aria-current]").focus();
  }

  // The functions that have code, the user's own first, each with its share or its change.
  ranked(event) {
    const figures = new Map(this.panes.map(({ target }) => [target, { text: "", size: 0 }]));
    for (const table of this.article.tablesOf("Functions")) {
      const columns = table.columnsFor(event);
      const [name, shown] = [table.column("function"), columns.find(({ role }) => role === "share") ?? columns[0]];
      for (const row of table.rows) {
        const figure = figures.get(name.of(row).target);
        if (figure && !figure.text) Object.assign(figure, { text: shown.of(row), size: Math.abs(numberIn(columns[0].of(row))) });
      }
    }
    const owns = new Set(this.panes.filter(({ isOwn }) => isOwn).map(({ target }) => target));
    const ranked = [...figures].map(([target, figure]) => ({ target, isOwn: owns.has(target), ...figure }));
    // The given order knows what a function's calls cost, too.
    return ranked.sort((a, b) => b.isOwn - a.isOwn || (event === this.article.events[0] ? 0 : b.size - a.size));
  }

  showChoices(ranked) {
    const widest = Math.max(...ranked.map(({ text }) => text.length));
    const { scrollTop } = this.choices;
    this.choices.replaceChildren();
    ranked.forEach(({ target, isOwn, text }, i) => {
      if (ranked[0].isOwn && isOwn !== ranked[i - 1]?.isOwn) this.choices.append(element("h3", {}, isOwn ? "Your code" : "Other code"));
      const link = this.article.linkTo(target, "", `${text.padStart(widest)} ${target.name}`);
      if (target === this.target) link.ariaCurrent = "true";
      this.choices.append(link);
    });
    this.choices.scrollTop = scrollTop;
  }

  // A link to a line need not say which function it is in.
  holderOf(line) {
    const has = (table) => table.rows.find((row) => table.placeOf(row) === line);
    const inCode = this.panes.find(({ tables }) => tables.some((table) => table.file && has(table)));
    return inCode?.target ?? this.article.tablesOf("Lines").flatMap((table) => has(table) ?? []).find((cell) => cell.target)?.target;
  }

  choose(ranked) {
    const [name, image, line] = ["function", "image", "line"].map((key) => this.article.view.get(key));
    const named = this.article.functions.filter((other) => other.name === name);
    if (name) return named.find((other) => other.image === image) ?? named[0];
    const first = this.article.tablesOf("Functions")[0]?.rows[0].find((cell) => cell.target);
    return (line && this.holderOf(line)) || ranked[0]?.target || first?.target;
  }

  // Adds a heading and the function's rows of a panel's tables, if it has any.
  addRows(parent, heading, panel, title) {
    const tables = this.article.tablesOf(panel).flatMap((table) => table.about(title, this.target) ?? []);
    const note = tables.some(({ isWhole }) => !isWhole) ? " (--top may have left some out)" : "";
    if (heading && tables.length) parent.append(element("h3", {}, heading + note));
    parent.append(...tables.map(({ box }) => box));
    this.tables.push(...tables);
    return tables.length > 0;
  }

  // Callers and callees come after the first table of code, which is the one to open at.
  build() {
    const { target, article, relations } = this;
    const note = (text) => element("p", { className: "note" }, text);
    for (const { pane, target: other } of this.panes) pane.hidden = other !== target;
    const panes = this.panes.filter(({ pane }) => !pane.hidden);
    this.tables = panes.flatMap(({ tables }) => tables);
    const [first, second] = this.tables;
    this.summary.replaceChildren();
    relations.replaceChildren();
    first ? first.box.after(relations) : this.body.append(relations);
    this.heading.replaceChildren(target?.whole ?? `This page has no function ${article.view.get("function")}`);
    if (!target) return;
    if (!this.addRows(this.summary, "", "Functions", "function")) this.summary.append(note(`In ${target.image}.`));
    if (!first) this.addRows(relations, "Lines", "Lines", "function");
    if (!first && this.panes.length) relations.append(note("Its code is not on this page; `tally annotate` has it."));
    this.addRows(relations, "Callers", "Calls", "callee");
    this.addRows(relations, "Callees", "Calls", "caller");
    if (!article.flame?.data.hasStacks) relations.append(note("Callers and callees need a run with --calls."));
    if (second) relations.append(element("h3", {}, "More of its code"));
  }

  // Marks the rows of the line that was asked for. Without one, each table of code opens at its largest figure.
  open(line) {
    const isAsked = (place) => !!place && !!line && (`/${place}`.endsWith(`/${line}`) || line.endsWith(`/${place}`));
    const places = this.tables.map((table) => {
      const index = table.shownRows.findIndex((row) => isAsked(table.placeOf(row)));
      if (index >= table.limit) table.draw((table.limit = index + ROWS_AT_ONCE));
      const rows = [...table.table.tBodies[0].rows];
      const size = ({ row }) => Math.abs(numberIn(table.shownColumns[0].of(row))) || 0;
      for (const made of rows) made.classList.toggle("asked", isAsked(table.placeOf(made.row)));
      return rows[index] ?? (table.isCode && rows.reduce((a, b) => (size(b) > size(a) ? b : a), rows[0]));
    });
    this.tables.forEach((table, i) => places[i] && table.reveal(places[i]));
    this.focus = this.tables.find((_, i) => places[i] && places[i].matches(".asked"))?.box;
  }

  show(state) {
    const ranked = this.ranked(state.event);
    const target = this.choose(ranked);
    const place = `${state.event} ${this.article.view.get("line")} ${this.body.clientWidth}`;
    const hasMoved = target !== this.target || place !== this.place;
    if (!target || target !== this.target) this.build((this.target = target));
    this.place = place;
    this.showChoices(ranked);
    showTables(this.tables, state);
    if (hasMoved) this.open(this.article.view.get("line"));
    return this.tables;
  }
}
