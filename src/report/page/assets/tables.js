// The tables that table.c writes: ranked, filtered, linked, and laid out so that no figure is ever out of view.

const ROWS_AT_ONCE = 200;
const PADDING = 14; // pixels, of a cell
const READABLE = 240; // pixels; where names would get less, they go above their figures
const UNITS = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, k: 1e3, M: 1e6, G: 1e9, T: 1e12 };

// A blank, or a word among numbers, is NaN.
function numberIn(text) {
  const [, unit] = text.match(/\d ?([nuµm]s|[kMGT])/) ?? [];
  return parseFloat(text.replace(/[^-\d.]/g, "")) * (UNITS[unit] ?? 1);
}

// A row is an array of cells. A cell is a text, or `{ target, text }` if it names the function `target`.
const textOf = (cell) => cell.text ?? cell;

const SANS = getComputedStyle(document.body).fontFamily;
const MONO = getComputedStyle(document.body).getPropertyValue("--mono");
const ruler = document.createElement("canvas").getContext("2d");
function widthOf(text, font) {
  ruler.font = font;
  return Math.ceil(ruler.measureText(text.replace(/\d/g, "0")).width);
}

function readColumn(title, index) {
  const { role, event, whole } = title.dataset;
  const origin = title.querySelector(".origin")?.textContent;
  const text = title.firstChild?.nodeType === Node.TEXT_NODE ? title.firstChild.textContent : "";
  const [isText, isName] = [title.matches(".text, .name"), title.matches(".name")];
  const { className } = title;
  return { title: text, meaning: title.title, origin, role, event, whole, className, isText, isName, of: (row) => row[index] };
}

// See pack_rows() in table.c. Tables must be unpacked in the page's order.
const packedTexts = [];
function unpack(packed, columns, functions) {
  let above = [];
  const read = (cell, column) => {
    if (cell === "") return above[column];
    if (!columns[column].isText) return cell === "'" ? "" : cell;
    if (cell[0] !== "#") return packedTexts[cell[0] === "'" ? packedTexts.push(cell.slice(1)) - 1 : cell];
    const [, number, text] = cell.match(/#(\d+) ?(.*)/s);
    return { target: functions[number], text: text || functions[number].name };
  };
  return packed.split("\n").slice(0, -1).map((line) => (above = line.split("\t").map(read)));
}

function readTable(table, article) {
  const columns = [...table.tHead.rows[0].cells].map(readColumn);
  const read = ({ dataset, textContent: text }) => (dataset.function ? { target: article.functions[dataset.function], text } : text);
  const rows = [...table.tBodies[0].rows].map((row) => [...row.cells].map(read));
  const packed = table.nextElementSibling;
  packed?.remove();
  return new Table(table, article, columns, rows.concat(unpack(packed?.content.textContent ?? "", columns, article.functions)));
}

class Table {
  constructor(table, article, columns, rows) {
    Object.assign(this, { table, article, columns, rows, box: table.parentNode, limit: ROWS_AT_ONCE });
    // With rows left out, the first after a sort need not be the largest.
    this.isWhole = !table.matches(".partial");
    this.isCode = !!table.closest(".function");
    this.isSortable = this.isWhole && !this.isCode && !table.closest("header");
    // A table of source has its file as its last title.
    this.file = this.isCode && this.column("line")?.isText === false && columns.at(-1).title;
    this.more = element("button", { className: "link more", hidden: true, onclick: () => this.draw((this.limit *= 5)) });
    table.after(this.more);
  }

  column(title) {
    return this.columns.find((column) => column.title === title);
  }

  // Those of its rows whose column `title` names the function, as a new table without that column; or undefined.
  about(title, target) {
    const key = this.column(title);
    const rows = key ? this.rows.filter((row) => key.of(row).target === target) : [];
    if (!rows.length) return;
    const table = element("table", { className: `figures ${this.isWhole ? "" : "partial"}` });
    element("div", { className: "scroll" }, table);
    return Object.assign(new Table(table, this.article, this.columns.filter((column) => column !== key), rows), { subject: target });
  }

  // The chosen event comes first, with its share and its inclusive cost, and no other event has those.
  columnsFor(event) {
    const find = (role, name) => this.columns.find((column) => column.role === role && column.event === name);
    const given = this.columns.find((column) => column.role === "share" && column.event);
    const count = given && (find("count", event) ?? find("count", given.event));
    if (!count) return this.columns;
    const part = (row) => numberIn(count.of(row));
    const hasShare = (row) => part(row) >= 0 && +count.whole && (given.of(row) || !find("count", given.event).of(row));
    const worked = (row) => (hasShare(row) ? `${((100 * part(row)) / count.whole).toFixed(2)}%` : "");
    const share = { ...given, of: find("share", count.event)?.of ?? worked, meaning: `The row's part of the ${count.event}.` };
    const inclusive = find("inclusive", count.event);
    const rest = this.columns.filter((column) => column !== count && (!column.event || column.role === "count"));
    return [count, share, ...(inclusive ? [{ ...inclusive, title: "inclusive" }] : []), ...rest];
  }

  show({ event = "", sort = "", filter = "" }, room) {
    const state = JSON.stringify([event, sort, filter]);
    if (state !== this.state) {
      this.shownColumns = this.columnsFor(event);
      const [first] = this.shownColumns;
      const named = this.shownColumns.find(({ title }) => title && title === sort.replace(/^-/, ""));
      const ranks = first.event && first.event !== this.article.events[0];
      this.order = this.isSortable && (named ? { by: named, ascends: sort[0] !== "-" } : ranks && { by: first });
      this.shownRows = this.sorted(this.isSortable && filter.trim() ? this.filtered(filter) : this.rows);
      this.limit = this.isCode ? Infinity : ROWS_AT_ONCE;
    }
    const isStale = state !== this.state || room !== this.room;
    Object.assign(this, { state, room });
    if (isStale) this.draw();
  }

  filtered(query) {
    const matches = searchFor(query);
    const test = (cell) => (cell.target ? matches(cell.target) || matches(cell.text.replace(cell.target.name, "")) : matches(cell));
    const columns = this.columns.filter(({ isText }) => isText);
    return this.rows.filter((row) => columns.some((column) => test(column.of(row))));
  }

  sorted(rows) {
    if (!this.order) return rows;
    const { by, ascends } = this.order;
    const { compare } = new Intl.Collator("en", { numeric: true });
    const keyed = rows.map((row) => ({ row, key: by.isText ? textOf(by.of(row)) : numberIn(by.of(row)) }));
    keyed.sort(({ key: a }, { key: b }) => Number.isNaN(a) - Number.isNaN(b) || (by.isText ? compare(a, b) : a - b) * (ascends ? 1 : -1));
    return keyed.map(({ row }) => row);
  }

  widthFor(column, rows) {
    const longest = rows.map((row) => textOf(column.of(row))).reduce((a, b) => (b.length > a.length ? b : a), "");
    const title = widthOf(column.title + (this.order?.by === column ? " ▼" : ""), `600 13px ${SANS}`);
    const origin = column.origin ? widthOf(column.origin, `500 11px ${SANS}`) + 12 : 0;
    return Math.max(title, origin, widthOf(longest, column.isName ? `12.5px ${MONO}` : `13px ${SANS}`)) + 2 + PADDING;
  }

  // Each column with its style, and whether names go above their figures. The tables about one function first give up
  // the events that are not chosen.
  layOut(rows) {
    let columns = this.shownColumns.filter((column) => column.title || rows.some((row) => column.of(row))).map((column) => {
      const width = this.widthFor(column, rows);
      return { ...column, source: column, width, wraps: column.isText && (width > READABLE || column === this.shownColumns.at(-1)) };
    });
    const fits = (least) => columns.reduce((sum, { width, wraps }) => sum + (wraps ? Math.min(width, least) : width), 0) <= this.room;
    const spare = () => columns.findLastIndex(({ role }, i) => i > 0 && role === "count");
    while (this.subject && !fits(2 * READABLE) && spare() > 0) columns = columns.toSpliced(spare(), 1);
    const isStacked = !fits(READABLE);
    const number = isStacked && this.file && columns.at(-2); // stays beside its line
    for (const column of columns) {
      const { width, wraps } = column;
      if (!wraps) column.style = `flex:0 0 ${width}px;order:${column === number ? -2 : 0}`;
      else if (isStacked) column.style = `flex:0 0 calc(100% - ${number ? number.width : 0}px);order:-1`;
      else column.style = `flex:${+(column === columns.at(-1))} 1 ${Math.min(width, 3 * READABLE)}px;min-width:${Math.min(width, READABLE)}px`;
    }
    return [columns, isStacked];
  }

  draw() {
    const rows = this.shownRows.slice(0, this.limit);
    const focused = this.table.tHead?.contains(document.activeElement) && document.activeElement.textContent;
    const [columns, isStacked] = this.layOut(rows);
    const head = element("tr", {}, ...columns.map((column) => this.titleOf(column)));
    const body = element("tbody");
    for (const row of rows) body.append(element("tr", { row }, ...columns.map((column) => this.cellOf(column, row))));
    this.table.replaceChildren(element("thead", {}, head), body);
    this.table.classList.add("drawn");
    this.table.classList.toggle("stacked", isStacked);
    [...head.querySelectorAll("button")].find((button) => button.textContent === focused)?.focus();
    this.more.hidden = this.shownRows.length <= this.limit;
    this.more.textContent = `Show more of the ${grouped(this.shownRows.length)} rows`;
  }

  titleOf({ title, meaning, origin, className, style, source, isText }) {
    const ariaSort = this.order?.by === source ? (this.order.ascends ? "ascending" : "descending") : null;
    const ascends = ariaSort ? !this.order.ascends : isText;
    const onclick = () => this.article.view.go({ sort: (ascends ? "" : "-") + title });
    const parts = [this.isSortable && title ? element("button", { onclick }, title) : title];
    if (origin) parts.push(element("small", { className: `origin ${origin}` }, origin));
    return element("th", { className, style, ariaSort, title: meaning, scope: "col" }, ...parts);
  }

  // The "FILE:LINE" that a row stands for, or undefined.
  placeOf(row) {
    const column = this.file ? this.column("line") : this.columns.find(({ className }) => className.includes("path"));
    const text = column?.of(row);
    return this.file ? text && `${this.file}:${text}` : /:\d+$/.test(text) ? text : undefined;
  }

  cellOf(column, row) {
    const cell = column.of(row);
    const made = element("td", { className: column.className, style: column.style });
    const isPlace = this.file ? column.title === "line" : column.className.includes("path");
    if (cell.target) {
      const { target, text } = cell;
      // In assembly, the name is that in `call 0x1100 <sum>`.
      const start = Math.max(0, text.indexOf(`<${target.name}>`) + 1 || text.indexOf(target.name));
      made.append(text.slice(0, start), this.article.linkTo(target), text.slice(start + target.name.length));
    } else if (isPlace && this.placeOf(row)) {
      const target = this.subject ?? row.find((other) => other.target)?.target;
      made.append(this.article.linkTo(target, this.placeOf(row), cell));
    } else {
      made.append(cell);
    }
    if (!column.isText && /^[-+].*[1-9]/.test(cell)) made.className = cell[0] === "+" ? "rise" : "fall";
    if (column.role === "share" && numberIn(cell) >= 0.5) {
      made.className = "share";
      made.style.setProperty("--share", cell);
    }
    return made;
  }

  // For those who cannot hover over a title.
  meanings() {
    return this.shownColumns.filter(({ title }) => title).map(({ title, meaning }) => [this.file === title ? "source" : title, meaning]);
  }

  reveal(made) {
    this.box.scrollTop += made.getBoundingClientRect().top - this.box.getBoundingClientRect().top - this.box.clientHeight / 2;
  }
}

// `state.sort` is a title, after a minus sign if the order descends. Measuring between drawings would lay the page out
// once for each table.
function showTables(tables, state) {
  const rooms = tables.map(({ box }) => box.clientWidth);
  const before = tables.map((table) => table.state);
  tables.forEach((table, i) => table.show(state, rooms[i]));
  tables.forEach((table, i) => table.state !== before[i] && (table.box.scrollTop = 0));
}

function explainColumns(details, tables) {
  const meanings = new Map(tables.flatMap((table) => table.meanings()));
  const terms = [...meanings].flatMap(([title, meaning]) => [element("dt", {}, title), element("dd", {}, meaning)]);
  details.replaceChildren(element("summary", {}, "What the columns mean"), element("dl", {}, ...terms));
}
