// Puts the page together: tabs for the panels, the list of annotated functions, and the theme.

// Shows one pane at a time. Returns the list of buttons, and a function that chooses a pane.
function makeTabs(panes, className, titleOf, onShow = () => {}) {
  const buttons = panes.map((pane) => element("button", { role: "tab", onclick: () => choose(pane) }, titleOf(pane)));
  const list = element("div", { className, role: "tablist" }, ...buttons);
  function choose(chosen, takesFocus) {
    panes.forEach((pane, index) => {
      Object.assign(pane, { role: "tabpanel", hidden: pane !== chosen });
      Object.assign(buttons[index], { ariaSelected: pane === chosen, tabIndex: pane === chosen ? 0 : -1 });
    });
    if (takesFocus) buttons[panes.indexOf(chosen)].focus();
    onShow(chosen);
  }
  list.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    choose(panes.at((buttons.indexOf(event.target) + step) % panes.length), true);
  };
  return [list, choose];
}

function scrollToCostliest(pane) {
  for (const box of pane.querySelectorAll(".scroll")) {
    const [costliest] = [...box.querySelectorAll(".share")].sort((a, b) => numberIn(b.textContent) - numberIn(a.textContent));
    if (costliest) box.scrollTop = costliest.offsetTop - box.clientHeight / 2;
  }
}

function setUpTables(panel, codeOf) {
  const tables = [...panel.querySelectorAll("table")].map((table) => new SortableTable(table, codeOf));
  const filter = element("input", { className: "filter", type: "search", placeholder: "Filter", ariaLabel: "Filter rows" });
  filter.oninput = () => tables.forEach((table) => table.filter(filter.value));
  if (tables.some((table) => table.isWhole && table.given.length > 20)) panel.prepend(filter);
}

function setUpArticle(article) {
  article.querySelector(".code:empty")?.remove();
  const panels = [...article.querySelectorAll(".panel")];
  const code = article.querySelector(".code");
  const functions = [...article.querySelectorAll(".function")];
  const widest = Math.max(...functions.map(({ dataset }) => dataset.figure.length));
  const titleOf = ({ dataset }) => `${dataset.figure.padStart(widest)} ${dataset.name}`;
  const [choices, chooseFunction] = makeTabs(functions, "choices", titleOf, scrollToCostliest);
  const onShow = (panel) => panel === code && chooseFunction(functions.find((pane) => !pane.hidden));
  const [tabs, choosePanel] = makeTabs(panels, "tabs", (panel) => panel.ariaLabel, onShow);

  function codeOf(name, image) {
    const found = functions.find(({ dataset }) => dataset.name === name && dataset.image === image);
    return found && (() => {
      choosePanel(code);
      chooseFunction(found, true);
      tabs.scrollIntoView();
    });
  }

  article.querySelectorAll(".code table").forEach((table) => fitNames(table));
  code?.prepend(choices);
  for (const panel of panels) if (panel !== code) setUpTables(panel, codeOf);
  if (panels.length) {
    article.append(element("div", { className: "panels" }, tabs, ...panels));
    choosePanel(panels[0]);
  }
  const flame = article.querySelector(".flame");
  if (flame) new Flame(flame, codeOf);
}

function addThemeChoice() {
  const themes = [new Option("Auto", ""), new Option("Light", "light"), new Option("Dark", "dark")];
  const choice = element("select", { className: "theme", ariaLabel: "Theme" }, ...themes);
  choice.onchange = () => (document.documentElement.style.colorScheme = choice.value);
  document.body.prepend(choice);
}

addThemeChoice();
document.querySelectorAll("article").forEach(setUpArticle);
document.addEventListener("keydown", (event) => {
  const search = (event.target.closest("article") ?? document).querySelector(".flame input");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.focus();
  }
});
