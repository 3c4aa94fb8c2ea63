"""The manual's links, its lists of pages, commands and methods, and the tutorial's files."""

import re
from pathlib import Path

from studies import ROOT

from natlab import cli
from natlab.config import load_study
from natlab.methods import built_in

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def links(page):
    """Each as the file that it leads to, and its anchor."""
    for link in re.findall(r"]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.name} -> {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_both_contents_list_every_page():
    pages = set(DOCS.glob("*.md"))
    for contents in (ROOT / "README.md", DOCS / "README.md"):
        assert pages - {file for file, _ in links(contents)} - {contents} == set()


def test_every_command_and_method_is_listed():
    commands = re.findall(r"^ {4}(\w+)", cli._parser().format_help(), re.M)
    assert "run" in commands
    for page in (ROOT / "README.md", DOCS / "commands.md"):
        assert [name for name in commands if f"`natlab {name}" not in prose(page)] == []
    for page in (ROOT / "README.md", DOCS / "methods.md"):
        assert [name for name in built_in() if f"`{name}`" not in prose(page)] == []


def test_the_tutorials_study_and_method_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (DOCS / "tutorial.md").read_text("utf-8")
    first, tuned, end = re.findall(r"```yaml\n(.*?)```", page, re.S)
    Path("focal.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    Path("de-en.yaml").write_text(first[: first.index("\nsystems:") + 1] + end)
    study = load_study(Path("de-en.yaml"))
    assert tuned in end and list(study.systems) == ["at", "nat-kd", "focal-kd"]
    assert study.trials and all(name in page for name in study.trials)
