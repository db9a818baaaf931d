// Sorting, filtering and exact values. The page is whole without this, and users' text only ever goes to textContent.

const UNITS = { ns: 1e-9, µs: 1e-6, ms: 1e-3, s: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, PiB: 2 ** 50 };
const LEAST_ROWS_TO_FILTER = 6;
const MOST_TIPS = 4;

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// Of a cell such as "1,200 µs", "★ 1.5–1.7 ms" or "2.1×". It is NaN where there is no number.
function quantity(text) {
  return parseFloat(text.replace(/[,★]/g, "")) * (UNITS[text.split(" ").at(-1)] ?? 1);
}

function sortBy(table, header) {
  const sign = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const numeric = header.classList.contains("number");
  const collator = new Intl.Collator("en", { numeric: true });
  const entries = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[header.cellIndex].textContent.trim();
    return { row, text, value: quantity(text), blank: numeric ? Number.isNaN(quantity(text)) : !text };
  });
  entries.sort((a, b) => a.blank - b.blank || sign * (numeric ? a.value - b.value : collator.compare(a.text, b.text)));
  table.tBodies[0].append(...entries.map((entry) => entry.row));
}

// Keeps the rows that hold every word, and returns how many.
function filter(table, query) {
  const words = query.toLowerCase().split(/\s+/);
  let kept = 0;
  for (const row of table.tBodies[0].rows) {
    const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
    kept += !row.hidden;
  }
  return kept;
}

function enhance(box) {
  const table = box.querySelector("table");
  const scroller = table.parentNode;
  const rows = table.tBodies[0].rows.length;
  for (const header of rows > 1 ? table.tHead.rows[0].cells : []) {
    header.replaceChildren(element("button", { textContent: header.textContent }));
    header.onclick = () => sortBy(table, header);
  }
  const tools = element("div", { className: "tools" });
  const count = element("span", { className: "note" });
  const cue = element("span", { className: "note cue" });
  if (rows >= LEAST_ROWS_TO_FILTER) {
    const input = element("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter the rows" });
    input.oninput = () => (count.textContent = `${filter(table, input.value)} of ${rows} rows`);
    tools.append(input, count);
  }
  tools.append(cue);
  box.prepend(tools);
  new ResizeObserver(() => {
    const sideways = scroller.scrollWidth > scroller.clientWidth + 1;
    const down = scroller.scrollHeight > scroller.clientHeight + 1;
    const more = [sideways && "columns →", down && "rows ↓"].filter(Boolean);
    cue.textContent = more.length ? `Scroll for more ${more.join(" and ")}` : "";
  }).observe(scroller);
}

const tip = document.getElementById("tip");
const ring = element("span", { className: "ring" });

function hideTip() {
  tip.hidden = true;
  ring.remove();
}

// Names the mark that is nearest to the pointer, and those that lie under it.
function showTip(event) {
  const area = event.target.closest?.(".area");
  if (!area) return hideTip();
  area.tips ??= JSON.parse(area.dataset.tips);
  const box = area.getBoundingClientRect();
  const marks = area.tips.map(([x, y, text]) => ({
    x, y, text, left: box.left + (x * box.width) / 100, top: box.top + (y * box.height) / 100,
  }));
  if (!marks.length) return hideTip();
  const distance = (mark, left, top) => Math.hypot(mark.left - left, mark.top - top);
  const away = (mark) => distance(mark, event.clientX, event.clientY);
  const nearest = marks.reduce((a, b) => (away(b) < away(a) ? b : a));
  const close = marks.filter((mark) => mark !== nearest && distance(mark, nearest.left, nearest.top) < 3);
  const texts = [nearest, ...close].slice(0, MOST_TIPS).map((mark) => mark.text);
  if (close.length >= MOST_TIPS) texts.push(`and ${close.length + 1 - MOST_TIPS} more here`);
  tip.textContent = texts.join("\n\n");
  tip.hidden = false;
  tip.style.left = "0";
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const above = nearest.top - tip.offsetHeight - 14;
  tip.style.left = `${Math.max(8, Math.min(nearest.left - tip.offsetWidth / 2, room))}px`;
  tip.style.top = `${above > 0 ? above : nearest.top + 14}px`;
  Object.assign(ring.style, { left: `${nearest.x}%`, top: `${nearest.y}%` });
  area.append(ring);
}

document.querySelectorAll(".table").forEach(enhance);
document.addEventListener("pointermove", showTip);
document.addEventListener("pointerdown", showTip);
document.addEventListener("scroll", hideTip);
