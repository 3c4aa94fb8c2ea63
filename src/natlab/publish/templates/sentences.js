
// Users' text reaches the page only as text nodes.
const data = JSON.parse(document.getElementById("sentence-data").textContent);
const form = document.getElementById("controls"), list = document.getElementById("rows");
const more = document.getElementById("more");
const TOKEN = data.unspaced ? /\S/gu : /[\p{L}\p{M}\p{N}]+|\S/gu;
const PAGE = 15;
let test, systems, rows;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function highlighted(text) {
  const found = [...text.matchAll(TOKEN)], marks = repeated(found.map((match) => match[0]));
  const parts = [];
  let end = 0;
  found.forEach((match, at) => {
    if (!marks[at] || marks[at - 1]) return;
    let last = at;
    while (marks[last + 1]) last++;
    parts.push(text.slice(end, match.index));
    end = found[last].index + found[last][0].length;
    parts.push(element("mark", "", text.slice(match.index, end)));
  });
  return [...parts, text.slice(end)];
}

function sentence(row) {
  const box = element("div", "sentence");
  const line = (who, score, className, parts) => {
    const text = Object.assign(element("div", className, ...parts), { dir: "auto" });
    box.append(element("div", "who", who), element("div", "score", score), text);
    return text;
  };
  line(`line ${row.line}`, "", "text given", [row.source ?? ""]);
  row.references.forEach((text) => line("reference", "", "text given", highlighted(text)));
  for (const system of systems) {
    const text = line(test.systems[system], row.chrf?.[system].toFixed(0) ?? "", "text", highlighted(row.outputs[system]));
    const graphs = test.graphs[system][row.line - 1];
    if (!graphs) continue;
    let view;
    const button = text.appendChild(element("button", "", "vertices"));
    button.onclick = () => {
      view ??= element("div", "graph", ...graphs.map(drawGraph));
      view.isConnected ? view.remove() : text.after(view);
    };
  }
  return box;
}

const repeatsIn = (text) => repeated(text.match(TOKEN) ?? []).filter(Boolean).length;
const ORDERS = {
  difference: (row) => {
    if (!row.chrf || systems.length < 2) return row.difference;
    const scores = systems.map((system) => row.chrf[system]);
    return Math.max(...scores) - Math.min(...scores);
  },
  lead: (row) => row.chrf ? row.chrf[systems[0]] - (row.chrf[systems[1]] ?? 0) : 0,
  repeats: (row) => Math.max(...systems.map((system) => repeatsIn(row.outputs[system]))),
  length: (row) => (row.source ?? row.outputs[0]).length,
  line: (row) => -row.line,
};

function showMore() {
  list.append(...rows.slice(list.childElementCount, list.childElementCount + PAGE).map(sentence));
  more.hidden = list.childElementCount >= rows.length;
}

function update() {
  const chosen = [...new Set([form.one.value, form.other.value].filter(Boolean).map(Number))];
  systems = form.one.value ? chosen : test.systems.map((_, system) => system);
  form.other.disabled = !form.one.value;
  const sought = form.find.value.toLowerCase(), rank = ORDERS[form.order.value];
  const texts = (row) => [row.source ?? "", ...row.references, ...systems.map((system) => row.outputs[system])];
  rows = test.rows
    .filter((row) => !sought || texts(row).some((text) => text.toLowerCase().includes(sought)))
    .map((row) => [rank(row), row]).sort((a, b) => b[0] - a[0]).map(([, row]) => row);
  const partly = test.rows.length < test.total
    ? ` This page holds ${test.rows.length} of the ${test.total} lines: those that differ or repeat most, and a regular sample.` : "";
  document.getElementById("shown").textContent = `${rows.length} sentences.${partly}`;
  list.replaceChildren();
  showMore();
}

function chooseTest() {
  test = data.tests[form.test.value];
  for (const [select, none] of [[form.one, "all systems"], [form.other, "no other"]]) {
    select.replaceChildren(new Option(none, ""), ...test.systems.map((name, at) => new Option(name, at)));
  }
}

form.test.append(...data.tests.map(({ name }, at) => new Option(name, at)));
form.oninput = form.onchange = (event) => {
  if (event.target === form.test) chooseTest();
  if (event.type === "input" || event.target !== form.find) update();
};
form.onsubmit = (event) => event.preventDefault();
more.onclick = showMore;
chooseTest();
update();
