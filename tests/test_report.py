"""The report of a study with seeds, tuning, MQM, CTER and a failed system, in a real browser."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from browser import opened
from inline import Inline, made
from paper import compiled
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait
from studies import BIN, Folder, wait_for

from natlab import cli
from natlab.data.read import read_own_tsv
from natlab.data.synthetic import generate
from natlab.driver.unfinished import write_what_has_finished
from natlab.engine.journal import select
from natlab.files import write_lines
from natlab.publish import analyses, report, sentences
from natlab.publish.results import Results
from natlab.publish.summary import conclusions
from natlab.publish.table import marks, score_table

SOURCES, TARGETS = map(list, zip(*generate("test", 20, 1), strict=True))
ERRORS = [
    ("Accuracy/Omission", "Major"),
    ("Accuracy/Addition", "Minor"),
    ("Fluency/Grammar", "Minor"),
    ("Non-translation", "Major"),
]  # made up, for the first lines of `unk`


def write(name, lines):
    write_lines(Path(name), lines)
    return name


def outputs_study(name, source, target, **systems):
    files = {"source": write(f"{name}.src", SOURCES), "target": write(f"{name}.ref", TARGETS)}
    outputs = {s: {"outputs": {"test": write(f"{name}.{s}", v)}} for s, v in systems.items()}
    return {
        "name": name,
        "source": source,
        "target": target,
        "tests": {"test": files},
        "systems": outputs,
    }


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("report"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder.path)
        rows = [("unk", n, *error) for n, error in enumerate(ERRORS)]
        rows += [("DAT*", n, "No-error", "No-error") for n in range(len(ERRORS))]
        sheet = [f"{s}\t{n + 1}\tone\t{SOURCES[n]}\t{c}\t{v}" for s, n, c, v in rows]
        write("mqm.tsv", ["system\tseg_id\trater\tsource\tcategory\tseverity", *sheet])
        cter = {
            "compounds": write("compounds", ["dog"] * 5),
            "lexicon": write("lexicon", ["dog\thund"]),
            "classes": write("classes", ["dog\tnoun"]),
        }
        study = folder.study
        study["tests"] |= {
            "bare": {},
            "novel": {"source": write("five", SOURCES[:5]), "cter": cter},
        }
        unk = {
            "test": write(
                "unk", [f"<unk> {t}" if n in (6, 17) else t for n, t in enumerate(TARGETS)]
            ),
            "bare": write("short", ["a b", "c d", "e f g"]),
            "novel": write("novel", ["hund"] * 4 + ["katt"]),
        }
        star = {
            "test": "my data/test.target",
            "test+delete": "my data/test.target",
            "bare": write("long", ["a x", "c d", "w y z", "last"]),
        }
        study["training"] |= {"updates": 10, "validate_every": 5}
        study["systems"] = {
            "at": {"method": "at", "decode": {"beam": 1}, "tune": {"training.lr": [0.02, 1e6]}},
            "dat": {"method": "dat", "options": {"upsample": 2}, "decode": {"save_graph": True}},
            "tuned": {
                "weights_from": "dat",
                "decode": {"search": "viterbi"},
                "tune": {"beta": [0.5, 1.5]},
            },
            "broken": {
                "method": "at",
                "parents": {"init": "at"},
                "training": {"lr": 1e6, "warmup": 1},
            },
            "DAT*": {"outputs": star},
            "unk": {"outputs": unk},
        }
        study["filter"]["duplicate"] = False
        study |= {"seeds": [1, 2], "metrics": ["chrf"], "capture": False, "shards": 1}
        study |= {"noise": {"kinds": ["delete"]}, "speed": {"sentences": 2, "runs": 2}}
        study["mqm"] = {"systems": ["DAT*", "unk"], "annotations": ["mqm.tsv"]}
        patch.setattr(report, "export", lambda *_: None)
        with Inline(study) as run:
            assert not run.make(run.layout.report)
            write_what_has_finished(run.layout, run.tasks, judges=False)
        yield Results(run.layout.settings)


class Reader:
    def __init__(self, browser):
        self.browser, self.start = browser, browser.current_url

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((n) => n.textContent)"
        return self.browser.execute_script(script, selector)

    def rows(self, anchor):
        script = """return [...document.getElementById(arguments[0]).querySelectorAll("tr")]
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
        header, *rows = self.browser.execute_script(script, anchor)
        return {row[0]: dict(zip(header, row, strict=True)) for row in rows}

    def card(self, system):
        where = f'article[data-system="{system}"] > dl'
        return dict(zip(self.texts(f"{where} dt"), self.texts(f"{where} dd"), strict=True))

    def go(self, address):
        self.browser.get(self.start + address)

    def press(self, selector):
        self.browser.find_element("css selector", selector).send_keys("\n")

    def choose(self, name, value):
        Select(
            self.browser.find_element("css selector", f"#{name}, [name={name}]")
        ).select_by_value(value)

    def view(self):
        script = "return [...document.querySelectorAll('select, input')].map((n) => n.value)"
        return self.browser.execute_script(script), self.texts("#rows .who, #rows li")

    def is_at(self, anchor):
        script = "return document.getElementById(arguments[0]).getBoundingClientRect().top"
        return 0 <= self.browser.execute_script(script, anchor) < 100


@pytest.fixture(scope="module")
def reader(results):
    with opened(results.layout.report.resolve()) as browser:
        yield Reader(browser)


@pytest.fixture
def page(reader):
    reader.go("#summary")
    return reader


def test_it_opens_with_what_was_found(page, results):
    assert "modern preset" in page.texts("h1")[0]
    best, against, front, *_ = page.texts("header li")
    assert best == "On test, DAT* has the best chrF, 100.00."
    assert against.startswith("Compared with the baseline (at) in chrF") and "broken" not in against
    fastest = max(results.table("speed"), key=lambda row: row["speedup"])["system"]
    assert re.search(rf"front, from best to fastest, is .*\b{fastest}(, both)? for single", front)
    assert any("A job failed: Training diverged" in text for text in page.texts(".notice"))


def test_the_scores_show_seeds_faults_and_failures_and_explain_their_marks(page, results):
    rows, notes = page.rows("scores-on-test"), " ".join(page.texts("#scores-on-test .note"))
    seeds = [
        v for (s, *key), v in results.scores.items() if key == ["test", "chrf"] and s[:2] == "at"
    ]
    assert rows["at"]["chrF"] == f"{np.mean(seeds):.2f} ± {np.std(seeds, ddof=1):.2f}"
    assert rows["broken"]["Status"] == "failed" and rows["unk"]["Findings"] == "special tokens (2)"
    assert all(word in notes for word in ["baseline is “at”", "bold", "Speed-up is", "2 seeds"])
    assert "†" not in notes


def test_a_card_says_where_a_system_came_from(page, results):
    (finished,) = select(results.journals["dat"], "finished")
    card = page.card("tuned")
    assert re.findall(r"\d+", card["Checkpoints"].partition(", of")[0]) == list(
        map(str, finished["averaged"])
    )
    assert card["Parents"] == "has the weights of dat" and "Training" not in card
    assert card["Tuned"] == f"beta {results.tuning('tuned')['beta']}, the best of 2 trials"
    assert page.card("broken")["Parents"] == "began from at" and "Checkpoints" not in page.card(
        "broken"
    )
    assert (
        page.card("at")["Data"] == "raw, 300 pairs"
        and "10 updates in" in page.card("at")["Training"]
    )
    trials = page.rows("trials-of-system:tuned")
    assert list(trials) == ["0.5", "1.5"]
    outcomes = [row["Outcome"] for row in page.rows("trials-of-system:at").values()]
    assert [outcome.partition(":")[0] for outcome in outcomes] == ["chosen", "diverged"]
    assert [float(b) for b, row in trials.items() if row["Outcome"]] == [
        results.tuning("tuned")["beta"]
    ]


def test_mqm_cter_noise_and_filters(page):
    kinds = page.rows("weighted-errors-by-kind")
    assert list(kinds["unk"].values()) == ["unk", "32.00", "1.00", "6.00", "25.00"]
    assert kinds["DAT*"]["Total"] == "0.00"
    assert page.rows("weighted-errors-by-category")["Non-translation"]["unk"] == "25.00 (78.1%)"
    assert "\xa020.0" in page.texts("#cter-instance-on-novel [data-system=unk] text")
    assert (
        "percentage" in page.texts("#noise .note")[0]
        and "DAT* were made" in page.texts("#noise .about")[0]
    )
    assert page.texts("#filter-counts-of-train .note") == [
        "Filters that are off: duplicate and language."
    ]
    assert "duplicate" not in page.texts("#filter-counts-of-train text")


def test_every_link_leads_somewhere(page):
    links = page.browser.execute_script(
        "return [...document.links].map((a) => a.getAttribute('href'))"
    )
    ids = page.browser.execute_script(
        "return [...document.querySelectorAll('[id]')].map((n) => n.id)"
    )
    assert len(ids) == len(set(ids)) and {link[1:].partition("?")[0] for link in links} <= {
        "",
        *ids,
    }


def test_one_system_is_followed_through_every_plot(page):
    page.choose("follow", "dat")
    script = """return [...document.querySelectorAll("svg [data-system]")]
        .map((node) => [node.dataset.system, getComputedStyle(node).opacity])"""
    marked = page.browser.execute_script(script)
    assert {system for system, opacity in marked if opacity == "1"} == {"dat"}
    for plot in [
        "quality-against-speed",
        "validation-bleu-against-training-time",
        "training-loss",
        "loss-in-chrf-on-test",
    ]:
        assert "dat" in page.texts(f"#{plot} .followed text")
    page.go("#training-loss")
    page.browser.find_element("css selector", "#training-loss [data-system=at] text").click()
    assert page.browser.current_url.endswith("#training-loss?follow=at")


def test_reload_and_back_keep_the_controls_and_the_list_together(page):
    views = [page.view()]
    for name, value in [
        ("one", "dat"),
        ("other", "DAT*"),
        ("order", "lead"),
        ("test", "test+delete"),
    ]:
        page.choose(name, value)
        views.append(page.view())
        assert views[-1] != views[-2]
    page.press("#more")
    page.press(".text button")
    last = page.view()
    assert (
        len(page.texts(".sentence")) == 20
        and "Each row is a vertex" in page.texts(".graph .note")[0]
    )
    page.browser.refresh()
    assert page.view() == last
    for view in reversed(views[:-1]):
        page.browser.back()
        assert page.view() == view


def test_a_line_is_reached_by_its_number_and_from_a_finding(page):
    page.go("#findings")
    page.press("#findings a[href$='test=test&line=18']")
    assert page.texts(".given") == [SOURCES[17], TARGETS[17]] and page.is_at("sentences")
    page.browser.find_element("name", "line").send_keys("0")
    assert "test has 20 lines." in page.texts("#shown p")
    page.go("#paired-tests-on-test?test=gone&one=gone&order=gone&follow=gone&count=x")
    assert page.browser.find_element("css selector", "#paired-tests-on-test td").is_displayed()
    assert len(page.texts(".sentence")) == 15 and not page.texts(".following")


def test_outside_outputs_are_not_shown_beside_natlabs_noise(page, results):
    noisy = results.text("test+delete").sources
    line = next(n for n, source in enumerate(SOURCES) if noisy[n] != source)
    page.go(f"#sentences?test=test%2Bdelete&one=DAT*&line={line + 1}")
    assert page.texts(".given") == [SOURCES[line], TARGETS[line]]
    page.choose("other", "at")
    assert page.texts(".given")[1] == noisy[line] and "DAT* were made" in page.texts("#shown")[0]


def test_files_of_other_lengths_stay_and_sort_without_references(page):
    page.go("#sentences?test=bare&one=DAT*&other=unk&order=lead")
    assert page.texts("#rows .who a") == ["line 3", "line 1", "line 4", "line 2"]
    assert "4 in DAT*; 3 in unk" in page.texts("#shown")[0] and page.texts("option:disabled")
    found = page.texts("#findings td")
    assert "unusual line count, 3 lines, where most have 4" in found
    assert "unusual line count" not in page.texts("#faulty-lines text")


def test_a_phone_cuts_nothing_off_and_a_dark_theme_has_light_text(page):
    page.go("#sentences?one=dat&line=1&graph=1:dat")
    size = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    right, height, colours = page.browser.execute_script("""
        document.querySelectorAll("details").forEach((node) => node.open = true);
        const all = (selector) => [...document.querySelectorAll(selector)];
        const boxes = (selector) => all(selector).map((node) => node.getBoundingClientRect());
        return [
          Math.max(...boxes("td, th, svg, li, dd, .text, select").map((box) => box.right)),
          Math.min(...boxes("svg text").map((box) => box.height).filter(Boolean).slice(0, 60)),
          [getComputedStyle(document.body).background, getComputedStyle(all("text")[0]).fill],
        ]""")
    page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    paper, ink = (list(map(int, re.findall(r"\d+", colour)[:3])) for colour in colours)
    assert right <= 390 and height >= 9 and max(paper) < 50 and min(ink) > 200
    assert page.texts(".graph li")


def links_work_in(browser, frame):
    browser.switch_to.frame(frame)
    page = Reader(browser)
    WebDriverWait(browser, 60).until(lambda _: page.texts(".sentence"))
    page.press("nav a[href='#sentences']")
    assert page.is_at("sentences")
    page.press("#rows .who a")
    page.choose("follow", "unk")
    assert len(page.texts(".sentence")) == 1 and page.texts(".text.followed")
    browser.switch_to.default_content()


def test_links_work_in_a_sandboxed_frame_as_mlflow_has(page, results):
    page.browser.get(Path(write("viewer.html", ["<body>"])).resolve().as_uri())
    script = """const frame = document.createElement("iframe");
        Object.assign(frame, {width: 700, height: 400});
        frame.sandbox = "allow-scripts";
        frame.src = URL.createObjectURL(new Blob([arguments[0]], {type: "text/html"}));
        return document.body.appendChild(frame)"""
    frame = page.browser.execute_script(script, results.layout.report.read_text("utf-8"))
    links_work_in(page.browser, frame)


@pytest.mark.slow
def test_links_work_in_mlflows_own_viewer(tmp_path):
    folder = Folder(tmp_path)
    folder.study["systems"] = {"unk": {"outputs": {"test": "my data/test.target"}}}
    folder.run()
    run = folder.mlflow()[1]["unk"].info
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens():
        with socket.socket() as client:
            return not client.connect_ex(("127.0.0.1", port))

    command = [BIN / "natlab", "ui", "--port", str(port)]
    server = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    try:
        wait_for(listens, server)
        with opened(folder.results / "report.html") as browser:
            view = f"experiments/{run.experiment_id}/runs/{run.run_id}/artifacts/report.html"
            browser.set_window_size(1400, 900)
            browser.get(f"http://127.0.0.1:{port}/#/{view}")
            frames = WebDriverWait(browser, 240).until(lambda b: b.find_elements("id", "html"))
            links_work_in(browser, frames[0])
            browser.get("about:blank")
            assert not [
                entry for entry in browser.get_log("browser") if "blob:" in entry["message"]
            ]
    finally:
        os.killpg(server.pid, 9)
        server.wait()


def test_a_small_page_keeps_the_lines_of_findings_and_the_graphs_of_repeats(results):
    assert {70, 71} <= set(sentences.choose(np.arange(1000), np.zeros(1000), 20, [70, 71]))
    repeats = np.zeros(20)
    repeats[[11, 15, 19]] = 1
    assert set(sentences._graphs(results, "dat", "test", list(range(20)), repeats, 4)) == {
        0,
        11,
        15,
        19,
    }


@pytest.mark.parametrize("rival, dagger", [(True, "†"), (False, "")])
def test_the_dagger_needs_no_win_over_another_autoregressive_system(
    tmp_path, monkeypatch, rival, dagger
):
    monkeypatch.chdir(tmp_path)
    study = outputs_study("s", "qaa", "qab", at=TARGETS, other=TARGETS, nat=TARGETS[::-1])
    study["systems"]["other"]["autoregressive"] = rival
    results = Results(made(study).layout.settings)
    assert marks(results, "test", "bleu") == {"other": "", "nat": "▼"}
    assert [sentence.text for sentence in conclusions(results)] == [
        "On test, at and other share the best BLEU, 100.00.",
        "Compared with the baseline (at) in BLEU, other is not significantly different; nat is "
        "significantly worse.",
    ]
    table = score_table(results, "test")
    assert table.rows[0][1].mark == dagger and ("†" in "".join(table.notes)) == bool(dagger)


@pytest.mark.parametrize("system", ["at", "dat"])
def test_a_system_that_lacks_a_seed_says_so_and_its_first_seed_earns_no_mark(results, system):
    short = Results(results.layout.settings)
    for table in ("seeds", "seed_gaps"):
        rows = short.table(table)
        short._tables[table] = [r for r in rows if system not in (r["system"], r.get("baseline"))]
    short.translated = [pair for pair in results.translated if pair[0] != f"{system}@seed=2"]
    assert "dat" in marks(results, "test", "chrf") and "dat" not in marks(short, "test", "chrf")
    row = next(row for row in score_table(short, "test").rows if row[0].text == system)
    assert (row[2].text, row[-1].text) == ("", f"{system}@seed=2: not run")


def test_fewer_annotated_lines_do_not_win_and_an_error_is_of_one_kind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = outputs_study("s", "qaa", "qab", at=TARGETS, nat=TARGETS[::-1])
    rows = [("at", n, "Locale convention/Date format") for n in range(3)] + [("nat", 0, "Locale")]
    sheet = [f"{s}\t{n + 1}\tone\t{SOURCES[n]}\t{c}\tMinor" for s, n, c in rows]
    write("mqm.tsv", ["system\tseg_id\trater\tsource\tcategory\tseverity", *sheet])
    results = Results(made(study | {"mqm": {"annotations": ["mqm.tsv"]}}).layout.settings)
    table, caution = score_table(results, "test"), "numbers of lines: 3 of at, 1 of nat."
    assert not any(row[table.header.index("MQM")].best for row in table.rows)
    assert not any("MQM" in sentence.text for sentence in conclusions(results))
    assert caution in "".join(table.notes)
    assert any(caution in warning.text for warning in report.warnings_of(results))
    kinds = next(analyses._mqm(results, None))
    assert [[c.text for c in row[-2:]] for row in kinds.rows] == [
        ["0.00", "3.00"],
        ["1.00", "0.00"],
    ]


@pytest.mark.slow
def test_one_table_over_two_directions(results, monkeypatch, capsys):
    def natlab(*words):
        monkeypatch.setattr(sys, "argv", ["natlab", "report", *words])
        return cli.main(), capsys.readouterr()

    back = outputs_study("back", "qab", "qaa", at=TARGETS, only=TARGETS[::-1])
    with Inline(back, "back.yaml") as run:
        assert run.make(*run.tables())
    capsys.readouterr()
    assert "named 'back'" in natlab("back.yaml", "back.yaml")[1].err
    assert natlab("study.yaml", "back.yaml")[1].out == "results/reports/tiny+back/report.html\n"

    folder = Path("results/reports/tiny+back").resolve()
    header, *rows = read_own_tsv(folder / "scores.tsv")
    table = {row[0]: dict(zip(header, row, strict=True)) for row in rows}
    assert list(table) == [*results.listed, "only"]
    assert float(table["at"]["qaa-qab test chrf"]) == results.means["at", "test", "chrf"]
    assert table["at"]["qab-qaa test chrf"] == "100.0000" and not table["only"]["qaa-qab test chrf"]
    assert table["only"]["qab-qaa test chrf mark"] == "▼"
    page = (folder / "report.html").read_text("utf-8")
    assert "dat (qaa-qab)" in page and "A job failed" in page
    assert re.search(r"System +qaa-qab test +qab-qaa test", compiled(folder / "export"))
