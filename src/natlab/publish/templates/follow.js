// One system stands out in every plot and table.
const follow = document.getElementById("follow");

views.push(() => {
  follow.value = state.follow ?? "";
  if (follow.selectedIndex < 0) follow.value = "";
  document.body.classList.toggle("following", Boolean(follow.value));
  for (const node of document.querySelectorAll("[data-system]")) {
    node.classList.toggle("followed", node.dataset.system === follow.value);
  }
});

follow.onchange = () => change({ follow: follow.value });
addEventListener("click", (event) => {
  const system = event.target.closest("svg [data-system]")?.dataset.system;
  if (system) change({ follow: system === state.follow ? "" : system }, event.target.closest("figure, details").id);
});
