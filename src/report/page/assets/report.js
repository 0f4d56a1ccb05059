// Puts the page together: an article for each profile or comparison, tabs for its panels, and the theme.

class Article {
  constructor(article, index) {
    this.view = new View(index, () => this.show());
    this.functions = readFunctions(article.querySelector(".functions"));
    this.tables = new Map([...article.querySelectorAll("table")].map((table) => [table, readTable(table, this)]));
    this.header = article.querySelector("header");
    this.panels = [...article.querySelectorAll(".panel")];
    const [flame, code] = [article.querySelector(".flame"), article.querySelector(".code")];
    this.code = code && new CodePanel(code, this);
    this.flame = flame && new Flame(flame, this);
    this.events = this.flame?.events ?? [];
    if (this.panels.length) article.append(this.buildPanels());
    this.show();
    if (this.view.get("tab")) this.scrollToPanel();
    addEventListener("resize", () => this.show());
  }

  buildPanels() {
    const choose = (panel) => this.view.go({ tab: panel.ariaLabel, sort: "", filter: "" });
    this.buttons = this.panels.map((panel) => element("button", { role: "tab", onclick: () => choose(panel) }, panel.ariaLabel));
    this.tabs = element("div", { className: "tabs", role: "tablist" }, ...this.buttons);
    this.tabs.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const button = this.buttons.at((this.buttons.indexOf(event.target) + step) % this.buttons.length);
      button.click();
      button.focus();
    };
    for (const panel of this.panels) {
      panel.role = "tabpanel";
      if (panel.matches(".code") || !this.tablesIn(panel).some((table) => table.isWhole && table.rows.length > 20)) continue;
      const filter = element("input", { className: "filter", type: "search", autocomplete: "off", placeholder: "Filter: a word or a glob", ariaLabel: "Filter rows" });
      filter.oninput = () => this.view.go({ filter: filter.value }, true);
      panel.prepend(filter);
    }
    this.meanings = element("details", { className: "meanings" });
    return element("div", { className: "panels" }, this.tabs, ...this.panels, this.meanings);
  }

  tablesIn(part) {
    return [...(part?.querySelectorAll("table") ?? [])].map((table) => this.tables.get(table));
  }

  tablesOf(label) {
    return this.tablesIn(this.panels.find((panel) => panel.ariaLabel === label));
  }

  // `target` is a function, and `line` is "FILE:LINE". One of them may be missing.
  changesFor(target, line) {
    return { tab: "Code", function: target?.name, image: target?.image, line, sort: "", filter: "" };
  }

  linkTo(target, line = "", text = target.name) {
    if (!this.code) return text;
    const link = this.view.link(this.changesFor(target, line), () => this.scrollToPanel(true), text);
    if (!line && target.whole !== text) link.title = target.whole;
    return link;
  }

  scrollToPanel(takesFocus) {
    const line = this.view.get("tab") === "Code" && this.code?.focus;
    if (!line || this.tabs.getBoundingClientRect().top > 0) this.tabs?.scrollIntoView();
    if (line) line.scrollIntoView({ block: "nearest" });
    if (takesFocus) this.code.heading.focus({ preventScroll: true });
  }

  show() {
    const [sort, filter, tab, asked] = ["sort", "filter", "tab", "event"].map((key) => this.view.get(key));
    const event = this.events.includes(asked) ? asked : this.events[0];
    this.flame?.show();
    showTables(this.tablesIn(this.header), {});
    const chosen = this.panels.find((panel) => panel.ariaLabel === tab) ?? this.panels[0];
    if (!chosen) return;
    this.panels.forEach((panel, index) => {
      panel.hidden = panel !== chosen;
      Object.assign(this.buttons[index], { ariaSelected: panel === chosen, tabIndex: panel === chosen ? 0 : -1 });
    });
    const input = chosen.querySelector(".filter");
    if (input && input.value !== filter) input.value = filter;
    const tables = chosen.matches(".code") ? this.code.show({ event, sort }) : this.tablesIn(chosen);
    if (!chosen.matches(".code")) showTables(tables, { event, sort, filter: input ? filter : "" });
    explainColumns(this.meanings, tables);
  }
}

function addThemeChoice() {
  const themes = [new Option("Auto", ""), new Option("Light", "light"), new Option("Dark", "dark")];
  const choice = element("select", { className: "theme", ariaLabel: "Theme", autocomplete: "off" }, ...themes);
  choice.onchange = () => (document.documentElement.style.colorScheme = choice.value);
  document.body.prepend(choice);
}

addThemeChoice();
document.querySelectorAll("article").forEach((article, index) => new Article(article, index));
document.addEventListener("keydown", (event) => {
  const search = (event.target.closest("article") ?? document).querySelector(".flame input");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
