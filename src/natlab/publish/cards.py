"""A card for each system: where its weights came from, how it was searched, and what it cost."""

from collections.abc import Iterator

from natlab.engine.journal import Event, select
from natlab.publish.page import Card, Link, Prose, linked, listing, to_card
from natlab.publish.results import Results
from natlab.publish.settings import flattened
from natlab.publish.training import duration, trials_anchor


def short_commit(commit: str) -> str:
    return commit[:10] + ", with changes" * commit.endswith("-dirty")


def _pairs(values: dict[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in flattened(values).items())


def _data(results: Results, system: str) -> Prose:
    recipe = results.systems[system]["recipe"] or {}
    prose: Prose = [results.training_data(system)]
    if recipe.get("teacher"):
        prose = ["distilled by ", to_card(recipe["teacher"])]
    if recipe and (corpus := results.json(results.layout.corpus(recipe["corpus"]).summary)):
        prose.append(f", {corpus['pairs']:,} pairs")
    return prose


def _parents(results: Results, system: str) -> Prose:
    if owner := results.systems[system]["weights_from"]:
        return ["has the weights of ", to_card(owner)]
    prose: Prose = []
    for role, parent in results.parents(system).items():
        prose += ["; ", "began from " if role == "init" else f"its {role} is ", to_card(parent)]
    return prose[1:]


def _checkpoints(events: list[Event]) -> Prose:
    for last in select(events, "finished")[-1:]:
        updates = [f"{update:,}" for update in last["averaged"]]
        which = "the mean of updates " if len(updates) > 1 else "update "
        rest = f", of {last['update']:,} trained; validation BLEU {last['bleu']:.2f}"
        return [which, *listing(updates), rest]
    return []


def _cost(events: list[Event], tried: bool) -> Prose:
    if not events:
        return []
    start, timed = events[0], select(events, "validation") + select(events, "finished")
    text = f"{start['parameters']:,} weights, {events[-1]['update']:,} updates"
    if timed and all("seconds" in event for event in timed):  # older journals have no times
        wall, cpu = (duration(timed[-1][key]) for key in ("seconds", "cpu_seconds"))
        text += f" in {wall} ({cpu} of CPU time)"
    return [f"{text} on {start['device']}" + ", for the chosen trial alone" * tried]


def _card(results: Results, system: str, running: bool) -> Card:
    entry, owner = results.systems[system], system
    while results.systems[owner]["weights_from"]:
        owner = results.systems[owner]["weights_from"]
    events, made = results.journals.get(owner, []), results.facts(owner)
    tuned, trials = _pairs(results.tuning(system)), len(results.trials(system))
    timed = [r for r in results.table("speed", system=system) if r["latency_ms"]][:1]
    files = [output["file"] for output in entry["outputs"].values()]
    elsewhere = entry["trained"] or (entry.get("pretrained") or {}).get("name")
    usual = results.systems[owner]["decode"]  # the rest are among its settings
    changed = {key: value for key, value in entry["decode"].items() if value != usual.get(key)}
    facts: dict[str, Prose] = {
        "Status": [results.status(system, running)],
        "Method": [
            (entry["method"] or "")
            + ", autoregressive" * bool(entry["method"] and entry["autoregressive"])
        ],
        "Files": [f"{files[0]}" + f" and {len(files) - 1} more" * (len(files) > 1)]
        if files
        else [],
        "Model": [elsewhere or ""],
        "Data": [] if files else _data(results, system),
        "Parents": _parents(results, system),
        "Checkpoints": _checkpoints(events)
        if results.has(results.layout.system(owner).model)
        else [],
        "Search": [_pairs(changed)],
        "Tuned": [tuned, ", the best of ", Link(f"{trials} trials", trials_anchor(system))]
        if trials
        else [tuned],
        "Training": _cost(events, bool(entry.get("trials"))) if owner == system else [],
        "Decoding": [f"{row['latency_ms']:,.2f} ms a sentence on {row['device']}" for row in timed],
        "Commit": [short_commit(made.get("git_commit") or "")],
    }
    cells = {name: linked(*prose) for name, prose in facts.items() if any(prose)}
    own = made.get("settings") or entry["recipe"] or entry.get("parts") or {}
    rest = {key: entry[key] for key in ("decode", "tune", "outputs")}
    return Card(system, cells, flattened(own | rest | {"versions": made.get("versions")}))


def cards(results: Results, running: bool) -> Iterator[Card]:
    return (_card(results, system, running) for system in results.listed)
