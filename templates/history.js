"use strict";
const byId = (id) => document.getElementById(id);
const { columns, texts, cells } = JSON.parse(byId("data").textContent);
const cases = [...document.querySelectorAll(".case")];
const [tip, cursor, filter, notable] = ["tip", "cursor", "filter", "notable"].map(byId);
let column = columns.length - 1;

function show(row, y) {
  const [label, date] = columns[column];
  const lines = cells[cases.indexOf(row)][column]?.map((index) => texts[index]);
  const title = `${row.querySelector(".model").textContent} at ${label} ${date}`;
  tip.textContent = [title, ...(lines ?? ["not in this run"])].join("\n");
  tip.hidden = cursor.hidden = false;

  const strip = row.querySelector(".strip").getBoundingClientRect();
  const width = strip.width / columns.length;
  const x = strip.left + column * width;
  const top = Math.max(document.querySelector(".head").getBoundingClientRect().bottom, 0);
  const bottom = Math.max(innerHeight - document.querySelector("main").getBoundingClientRect().bottom, 0);
  Object.assign(cursor.style, { left: `${x}px`, width: `${width}px`, top: `${top}px`, bottom: `${bottom}px` });
  const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
  const left = x + width + 12 <= room ? x + width + 12 : x - tip.offsetWidth - 12;
  const fitsBelow = y + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(left, 4)}px`;
  tip.style.top = `${fitsBelow ? y + 16 : y - tip.offsetHeight - 16}px`;
}

function hide() {
  tip.hidden = cursor.hidden = true;
}

function select(index) {
  column = Math.min(Math.max(index, 0), columns.length - 1);
}

function point(event) {
  const plot = event.target.closest?.(".strip, .chart");
  if (!plot) return hide();
  const box = plot.getBoundingClientRect();
  select(Math.floor(((event.clientX - box.left) / box.width) * columns.length));
  show(plot.closest(".case"), event.clientY);
}

function step(event) {
  const row = event.target.closest("summary")?.parentElement;
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!row || !direction || event.altKey || event.metaKey) return hide();
  event.preventDefault();
  select(tip.hidden ? column : column + direction);
  show(row, row.querySelector(".strip").getBoundingClientRect().bottom);
}

function narrow() {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of cases) {
    const text = row.querySelector("summary").textContent.toLowerCase();
    const isSteady = row.dataset.notable === "0";
    row.hidden = (notable.checked && isSteady) || !words.every((word) => text.includes(word));
  }
  byId("nothing").hidden = cases.some((row) => !row.hidden);
}

document.addEventListener("pointermove", point);
document.addEventListener("pointerdown", point);
document.addEventListener("keydown", step);
document.addEventListener("scroll", hide);
document.documentElement.addEventListener("mouseleave", hide);
filter.addEventListener("input", narrow);
notable.addEventListener("change", narrow);
document.querySelector(".controls").hidden = false;
narrow();
