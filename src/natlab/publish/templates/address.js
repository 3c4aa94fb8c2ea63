"use strict";

// All that the page shows follows from its address: #anchor?key=value&...
// The page keeps a copy, since a sandboxed frame, as in MLflow, may not change its own address.
let anchor = "", state = {};
const views = [];  // functions that bring a part of the page in line with `state`

function parse(hash) {
  const [, place, query] = hash.match(/^#?([^?]*)\??(.*)$/s);
  return [place, Object.fromEntries(new URLSearchParams(query))];
}

function address(place, values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return `#${place}${query && "?"}${query}`;
}

function target() {
  try {
    return document.getElementById(anchor) ?? document.getElementById(decodeURIComponent(anchor));
  } catch {
    return null;  // an address that was cut short
  }
}

function show(hash) {
  [anchor, state] = parse(hash);
  views.forEach((view) => view());
  document.querySelector(".target")?.classList.remove("target");
  target()?.classList.add("target");
  if (target()?.matches("details")) target().open = true;
}

function arrive(hash) {
  show(hash);
  target()?.scrollIntoView();
}

// `how` is pushState for a step that Back undoes, and replaceState for a small one.
function record(hash, how = "pushState") {
  try {
    if (hash !== location.hash) history[how](null, "", location.href.split("#")[0] + hash);
  } catch {
    // The view still changes.
  }
  return hash;
}

function change(values, place = anchor, how) {
  show(record(address(place, { ...state, ...values }), how));
}

addEventListener("popstate", () => arrive(location.hash));
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']"), summary = event.target.closest("summary");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const [place, values] = parse(link.getAttribute("href"));
    if (!place) return change(values);
    // A link that says what to show starts afresh, but for the system that is followed.
    const kept = Object.keys(values).length ? { follow: state.follow } : state;
    arrive(record(address(place, { ...kept, ...values })));
  } else if (summary && !link) {
    const details = summary.parentNode;
    anchor = (details.open ? details.parentNode.closest("[id]") : details).id;
    record(address(anchor, state), "replaceState");
  }
});
