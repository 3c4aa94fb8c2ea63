const data = JSON.parse(document.getElementById("sentence-data").textContent);
const form = document.getElementById("controls"), list = document.getElementById("rows");
const more = document.getElementById("more");
const TOKEN = data.unspaced ? /\S/gu : /[\p{L}\p{M}\p{N}]+|\S/gu;
const PAGE = 15;
let test, systems, drawn;  // `systems` are places in test.systems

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
  const link = element("a", "", `line ${row.line}`);
  link.href = address("sentences", { test: test.name, one: form.one.value, other: form.other.value, line: row.line });
  line(link, "", "text given", [row.clean ?? row.source ?? ""]);
  if ("clean" in row && systems.some((system) => !test.outside[system])) line("with noise", "", "text given", [row.source]);
  row.references.forEach((text) => line("reference", "", "text given", highlighted(text)));
  for (const system of systems) {
    const name = test.systems[system], output = row.outputs[system];
    const parts = output === null ? [element("i", "note", "Its file has ended.")] : highlighted(output);
    const text = line(name, String(row.scores?.[system] ?? ""), "text", parts);
    text.dataset.system = name;
    text.classList.toggle("followed", name === state.follow);
    const graphs = test.graphs[system][row.line - 1], key = `${row.line}:${name}`;
    if (!graphs) continue;
    const button = text.appendChild(element("button", "", "graph"));
    let view;
    const toggle = () => {
      view ??= element("div", "graph", element("p", "note", KEY), ...graphs.map(drawGraph));
      view.isConnected ? view.remove() : text.after(view);
      button.ariaExpanded = view.isConnected;
    };
    button.onclick = () => {
      toggle();
      state.graph = view.isConnected ? key : "";
      drawn = wanted();
      record(address(anchor = "sentences", state), "replaceState");
    };
    if (state.graph === key) toggle();
  }
  return box;
}

const tokensOf = (text) => text?.match(TOKEN) ?? [];
const ORDERS = {
  difference: (row) => {
    const among = systems.length > 1 ? systems : [...test.systems.keys()];
    const scores = among.map((system) => row.scores?.[system] ?? null).filter((score) => score !== null);
    if (test.metric) return scores.length && Math.max(...scores) - Math.min(...scores);
    // With no scores, the tokens that some of the systems have and others lack.
    const sets = among.map((system) => new Set(tokensOf(row.outputs[system])));
    return [...new Set(sets.flatMap((set) => [...set]))].filter((token) => !sets.every((set) => set.has(token))).length;
  },
  lead: (row) => test.sign * ((row.scores[systems[0]] ?? NaN) - (row.scores[systems[1]] ?? NaN)) || 0,
  repeats: (row) => Math.max(...systems.map((system) => repeated(tokensOf(row.outputs[system])).filter(Boolean).length)),
  length: (row) => (row.source ?? row.outputs[systems[0]] ?? "").length,
  line: (row) => -row.line,
};

// What the address asks for, if the control offers it, and else the control's first option.
function choose(select, names) {
  if (names) select.replaceChildren(...names.map(([text, value]) => new Option(text, value ?? text)));
  const options = [...select.options].filter((option) => !option.disabled);
  select.value = (options.find((option) => option.value === state[select.name]) ?? options[0]).value;
  return select.value;
}

function setControls() {
  const able = data.tests.filter(({ systems }) => systems.includes(state.one));
  if (!state.test && able.length) state.test = able[0].name;
  choose(form.test, data.tests.map(({ name }) => [name]));
  test = data.tests[form.test.selectedIndex];
  const names = test.systems.map((name) => [name]), one = choose(form.one, [["all systems", ""], ...names]);
  const other = choose(form.other, [["no other", ""], ...names.filter(([name]) => one && name !== one)]);
  systems = one ? [one, other].filter(Boolean).map((name) => test.systems.indexOf(name)) : [...names.keys()];
  form.other.disabled = !one;
  form.order.querySelector("[value=lead]").disabled = !(other && test.metric);
  choose(form.order);
  for (const input of [form.find, form.line]) {
    if (input.value !== (state[input.name] ?? "")) input.value = state[input.name] ?? "";
  }
  form.order.disabled = form.find.disabled = Boolean(form.line.value);
}

function* notes(count) {
  const named = (chosen) => systems.filter(chosen).map((system) => test.systems[system]).join(", ");
  const line = Number(form.line.value), held = test.rows.length;
  yield `${count} sentence${count === 1 ? "" : "s"}.` + (test.metric ? ` The numbers are each sentence's ${test.metric}.` : "");
  if (form.line.value && !count) {
    yield line >= 1 && line <= test.total
      ? `Line ${line} is not on this page. It is in systems/<system>/translations/${test.name}.txt.`
      : `${test.name} has ${test.total} lines.`;
  }
  if (held < test.total) {
    yield `This page holds ${held} of the ${test.total} lines: those that differ or repeat most, those that a finding names, and a regular sample.`;
  }
  if (new Set(systems.map((system) => test.counts[system])).size > 1) {
    const counts = [...new Set(systems.map((system) => test.counts[system]))];
    const each = counts.map((count) => `${count} in ${named((system) => test.counts[system] === count)}`);
    yield `These files differ in their number of lines, so their lines may not belong together: ${each.join("; ")}.`;
  }
  const outside = named((system) => test.outside[system]);
  if (outside) yield `The first text is the clean source. The outputs of ${outside} were made elsewhere, perhaps from other noise than natlab's.`;
}

const wanted = () => address("", { ...state, follow: "" });

function update() {
  if (drawn === wanted()) return;
  setControls();
  drawn = wanted();
  const sought = form.find.value.toLowerCase(), rank = ORDERS[form.order.value];
  const texts = (row) => [row.source, row.clean, ...row.references, ...systems.map((system) => row.outputs[system])];
  const matches = (row) => form.line.value
    ? row.line === Number(form.line.value)
    : !sought || texts(row).some((text) => text?.toLowerCase().includes(sought));
  const rows = test.rows.filter(matches).map((row) => [rank(row), row]).sort((a, b) => b[0] - a[0]);
  document.getElementById("shown").replaceChildren(...[...notes(rows.length)].map((note) => element("p", "note", note)));
  list.replaceChildren(...rows.slice(0, Math.max(Number(state.count) || 0, PAGE)).map(([, row]) => sentence(row)));
  more.hidden = list.childElementCount >= rows.length;
}

function ask(control) {
  const values = { [control.name]: control.value, count: "", graph: "" };
  if (control === form.test) values.line = "";
  // All the keys of one word are one step for Back.
  const typing = control.matches("input") && control.value && state[control.name];
  change(values, "sentences", typing ? "replaceState" : "pushState");
}

form.oninput = ({ target }) => target.matches("input") && ask(target);
form.onchange = ({ target }) => target.matches("select") && ask(target);
form.onsubmit = (event) => event.preventDefault();
more.onclick = () => change({ count: list.childElementCount + PAGE }, "sentences", "replaceState");
views.push(update);
