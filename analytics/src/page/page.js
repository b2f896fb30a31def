// Without this script the events stand one below another, and only the hover values are lost.
const tabs = [...document.querySelectorAll("nav button")];
const panels = document.querySelectorAll("article");
function show(chosen) {
  tabs.forEach((tab, index) => {
    tab.setAttribute("aria-pressed", tab === chosen);
    panels[index].hidden = tab !== chosen;
  });
}
tabs.forEach((tab) => tab.addEventListener("click", () => show(tab)));
document.querySelector("nav").hidden = false;
show(tabs[0]);

const tip = document.getElementById("tip");
function point(event) {
  const text = event.target.closest("[data-tip]")?.dataset.tip;
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const above = event.clientY - tip.offsetHeight - 14;
  tip.style.left = Math.max(8, Math.min(event.clientX - tip.offsetWidth / 2, room)) + "px";
  tip.style.top = (above < 8 ? event.clientY + 20 : above) + "px";
}
addEventListener("pointermove", point);
addEventListener("pointerdown", point);
addEventListener("scroll", () => (tip.hidden = true), true);
