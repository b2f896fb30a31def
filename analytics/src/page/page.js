// Without this script the events stand one below another, and only the values in tips are lost.

// The address names the tab, so that it survives a reload and can be sent.
const tabs = [...document.querySelectorAll("nav button")];
const panels = document.querySelectorAll("article");
function showTab() {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("event");
  const chosen = tabs.find((tab) => tab.value === wanted) ?? tabs[0];
  tabs.forEach((tab, index) => {
    tab.setAttribute("aria-pressed", tab === chosen);
    panels[index].hidden = tab !== chosen;
  });
  hideTip();
}
for (const tab of tabs) {
  tab.addEventListener("click", () => {
    location.hash = new URLSearchParams({ event: tab.value });
    showTab();
  });
}

const tip = document.getElementById("tip");
/** Shows `text` above an element, or below it where there is no room. */
function showTip(text, element) {
  const box = element.getBoundingClientRect();
  tip.textContent = text;
  tip.hidden = false;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const left = Math.max(8, Math.min(box.left + (box.width - tip.offsetWidth) / 2, room));
  const above = box.top - tip.offsetHeight - 6;
  tip.style.left = `${scrollX + left}px`;
  tip.style.top = `${scrollY + (above < 8 ? box.bottom + 6 : above)}px`;
}
function hideTip() {
  tip.hidden = true;
  document.querySelectorAll(".cursor:not([hidden])").forEach((cursor) => (cursor.hidden = true));
}
/** Shows the tip of whatever was pointed at or focused. Charts see to their own. */
function followTip({ target }) {
  if (target.closest(".plot, .stepper")) return;
  const element = target.closest("[data-tip]");
  hideTip();
  if (element) showTip(element.dataset.tip, element);
}
for (const type of ["pointermove", "pointerdown", "focusin"]) document.body.addEventListener(type, followTip);
addEventListener("keydown", (event) => event.key === "Escape" && hideTip());
addEventListener("resize", hideTip);

/** Calls `move` with the entry of `moves` for the key that was pressed, if it has one. */
function onKeys(element, moves, move) {
  element.addEventListener("keydown", (event) => {
    if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    move(moves[event.key]);
  });
}

// A chart is a slider over its columns, moved by pointer, keys or its two buttons.
for (const plot of document.querySelectorAll(".plot")) {
  const tips = plot.dataset.tips.split("|");
  const cursor = plot.querySelector(".cursor");
  const stepper = plot.parentNode.querySelector(".stepper");
  let chosen;
  const choose = (index) => {
    chosen = Math.max(0, Math.min(index, tips.length - 1));
    const words = tips[chosen].replace("\n", ": ").replaceAll("\n", ", ");
    plot.setAttribute("aria-valuenow", chosen + 1);
    plot.setAttribute("aria-valuetext", words);
    if (stepper) stepper.querySelector("output").value = words;
  };
  const show = (index) => {
    choose(index);
    hideTip();
    cursor.style.left = `${(100 * chosen) / tips.length}%`;
    cursor.style.width = `${100 / tips.length}%`;
    cursor.hidden = false;
    showTip(tips[chosen], cursor);
  };
  const point = (event) => {
    const box = plot.getBoundingClientRect();
    show(Math.floor(((event.clientX - box.left) / box.width) * tips.length));
  };
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointermove", point);
  plot.addEventListener("focus", () => show(chosen));
  const leap = Math.max(7, Math.round(tips.length / 20));
  const moves = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -leap, PageUp: leap, Home: -Infinity, End: Infinity };
  onKeys(plot, moves, (by) => show(chosen + by));
  if (stepper) {
    stepper.hidden = false;
    for (const button of stepper.querySelectorAll("button")) {
      button.addEventListener("click", () => show(chosen + Number(button.dataset.step)));
    }
  }
  choose(Infinity);
}

// A table of cohorts is one stop for the Tab key, and the arrows move among its cells.
for (const table of document.querySelectorAll(".cohorts")) {
  const rows = [...table.rows].map((row) => [...row.querySelectorAll(".heat")]).filter((cells) => cells.length);
  const clamp = (list, index) => list[Math.max(0, Math.min(index, list.length - 1))];
  const moves = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0], Home: [0, -Infinity], End: [0, Infinity] };
  rows.forEach((cells, row) =>
    cells.forEach((cell, column) => {
      cell.tabIndex = row + column === 0 ? 0 : -1;
      // The browser takes a cell under the first column, which stays in place, for one in view.
      cell.addEventListener("focus", () => {
        const [box, edge] = [cell, cell.parentNode.cells[0]].map((it) => it.getBoundingClientRect());
        const beyond = box.right - table.parentNode.getBoundingClientRect().right;
        table.parentNode.scrollLeft += Math.min(0, box.left - edge.right - 4) || Math.max(0, beyond + 4);
      });
      cell.setAttribute("aria-label", `${cell.textContent}. ${cell.dataset.tip.replace("\n", ": ")}`);
      onKeys(cell, moves, ([down, right]) => {
        const next = clamp(clamp(rows, row + down), column + right);
        table.querySelector("[tabindex='0']").tabIndex = -1;
        next.tabIndex = 0;
        next.focus();
        showTip(next.dataset.tip, next);
      });
    }),
  );
}

// Many systems show no scroll bar until something scrolls, so a table that is too wide says so.
for (const box of document.querySelectorAll(".scroll")) {
  const hint = Object.assign(document.createElement("p"), { className: "about sideways", textContent: "Scroll sideways for more →" });
  box.before(hint);
  new ResizeObserver(() => (hint.hidden = box.scrollWidth <= box.clientWidth)).observe(box);
}

document.querySelector("nav").hidden = false;
addEventListener("hashchange", showTab);
showTab();
