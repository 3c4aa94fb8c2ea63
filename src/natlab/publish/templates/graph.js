// Users' text reaches the page only as text nodes.
function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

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

const KEY = "Each row is a vertex, with its likeliest tokens and their probabilities. The blue line is "
  + "the path that was chosen, and its repeated tokens are marked. Grey arcs are other edges of over 10%. "
  + "A larger dot is likelier to be visited. Vertices under 1% are left out.";

// A DAT's graph runs down the page, so that it fits any width.
function drawGraph(graph) {
  const ROW = 22, X = 56;
  const kept = [...graph.tokens.keys()].filter((vertex) => graph.path.includes(vertex) || graph.visits[vertex] >= 0.01);
  const y = (vertex) => ROW * (kept.indexOf(vertex) + 0.5);
  const add = (parent, tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return parent.appendChild(node);
  };
  const svg = add(document.createDocumentFragment(), "svg", { width: X + 10, height: ROW * kept.length });
  const arc = (from, to, attributes) => {
    const bend = X - Math.min(y(to) - y(from) - ROW, 2 * X - 4);
    add(svg, "path", { d: `M${X} ${y(from)} Q${bend} ${(y(from) + y(to)) / 2} ${X} ${y(to)}`, ...attributes });
  };
  for (const from of kept) graph.edges[from].forEach((to, rank) => {
    const chance = graph.edge_probabilities[from][rank];
    if (chance > 0.1 && kept.includes(to)) arc(from, to, { "stroke-width": 0.7 + chance });
  });
  graph.path.slice(1).forEach((to, step) => arc(graph.path[step], to, { class: "chosen" }));
  const repeats = repeated(graph.path.map((vertex) => graph.tokens[vertex][0]));
  const rows = kept.map((vertex) => {
    const step = graph.path.indexOf(vertex), chosen = step < 0 ? "" : "chosen";
    add(svg, "circle", { cx: X, cy: y(vertex), r: 2 + 4 * graph.visits[vertex], class: chosen });
    const tokens = graph.tokens[vertex].flatMap((token, rank) => {
      const chance = graph.probabilities[vertex][rank];
      if (rank && chance < 0.01) return [];
      const word = element(!rank && repeats[step] ? "mark" : "bdi", rank ? "" : chosen, token.replaceAll("￭", "■"));  // few fonts have ￭
      return [word, element("small", "", ` ${Math.round(100 * chance)}% `)];
    });
    const row = element("li", "", ...tokens);
    row.title = `Vertex ${vertex + 1}, visited with probability ${graph.visits[vertex]}: ${row.textContent}`;
    return row;
  });
  return element("div", "vertices", svg, element("ol", "", ...rows));
}
