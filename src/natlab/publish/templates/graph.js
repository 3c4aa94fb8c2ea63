"use strict";

// For each token, whether it is in a repeated span.
function repeated(tokens) {
  const marked = tokens.map((token, at) => token === tokens[at - 1] || token === tokens[at + 1]);
  const first = new Map();
  for (let at = 0; at + 3 <= tokens.length; at++) {
    const run = tokens.slice(at, at + 3).join(" ");
    if (!first.has(run)) first.set(run, at);
    else marked.fill(true, at, at + 3).fill(true, first.get(run), first.get(run) + 3);
  }
  return marked;
}

// A DAT's vertices from left to right: size shows the chance of a visit, arcs the likely edges.
function drawGraph(graph) {
  const STEP = 64, BASE = 70, x = (vertex) => STEP * (vertex + 0.5);
  const add = (parent, tag, attributes, text = "") => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return parent.appendChild(node);
  };
  const svg = add(document.createDocumentFragment(), "svg", { width: STEP * graph.tokens.length, height: 130 });
  const arc = (from, to, attributes) => {
    const top = BASE - Math.min(22 * (to - from), 130);
    add(svg, "path", { d: `M${x(from)} ${BASE} Q${(x(from) + x(to)) / 2} ${top} ${x(to)} ${BASE}`, ...attributes });
  };
  graph.edges.forEach((targets, from) => targets.forEach((to, rank) => {
    const chance = graph.edge_probabilities[from][rank];
    if (chance > 0.1) arc(from, to, { opacity: chance * (0.15 + graph.visits[from]) });
  }));
  graph.path.slice(1).forEach((to, step) => arc(graph.path[step], to, { class: "chosen" }));
  const repeats = repeated(graph.path.map((vertex) => graph.tokens[vertex][0]));
  graph.tokens.forEach((tokens, vertex) => {
    const step = graph.path.indexOf(vertex), chosen = step < 0 ? "" : "chosen";
    const dot = add(svg, "circle", { cx: x(vertex), cy: BASE, r: 2 + 5 * graph.visits[vertex], class: chosen });
    add(dot, "title", {}, `vertex ${vertex + 1}, visited with probability ${graph.visits[vertex]}`);
    tokens.forEach((token, rank) => {
      const chance = graph.probabilities[vertex][rank];
      if (rank && chance < 0.01) return;
      const style = rank ? "" : chosen + (repeats[step] ? " repeated" : "");
      const label = add(svg, "text", { x: x(vertex), y: BASE + 22 + 14 * rank, class: style }, token);
      add(label, "title", {}, `probability ${chance}`);
    });
  });
  return svg;
}
