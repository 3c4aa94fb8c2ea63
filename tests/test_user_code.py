import sys
from pathlib import Path

import pytest

from natlab.errors import UserError
from natlab.files import write_lines
from natlab.user_code import UserCode, code_of

FILES = {
    "mine.py": "import json, one\nfrom pack import two\nimport loose.four\n"
    "def total():\n    import late\n    return one.N + two.N + loose.four.N + late.N",
    "one.py": "N = 1",
    "pack/__init__.py": "",
    "pack/two.py": "from . import three\nfrom .three import N as M\nN = 10 * M + three.N",
    "pack/three.py": "from one import N",
    "loose/four.py": "N = 100",
    "late.py": "N = 1000",
    "unused.py": "raise SystemExit",
    "json.py": "raise SystemExit",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        write_lines(tmp_path / "code" / name, [text])
    return tmp_path / "code"


def test_helpers_import_in_every_form_and_leave_no_name_behind(folder):
    assert UserCode(folder / "mine.py").load().total() == 1112
    assert not {"one", "pack", "loose", "late"} & set(sys.modules)


@pytest.mark.parametrize("name", FILES)
def test_just_the_imported_files_count_and_their_comments_do_not(folder, name):
    first = UserCode(folder / "mine.py").hash
    write_lines(folder / name, ['"""Why."""', "# How.", FILES[name]])
    assert UserCode(folder / "mine.py").hash == first
    write_lines(folder / name, [FILES[name], "MORE = 1"])
    assert (UserCode(folder / "mine.py").hash == first) == (name in ("unused.py", "json.py"))


def test_the_hash_is_what_python_3_11_made(tmp_path):
    """Or a new Python would retrain every user's method."""
    code = """from torch import nn

class Mine(nn.Module):
    def loss(self, a, /, b: int = 1, *rest, c=None, **more) -> dict[str, float]:
        with self.held as held, self.other:
            return {f"{a!r:>8} {c=}" "ü": [x[1:, ...] for x in held if not x], **more}
"""
    write_lines(tmp_path / "mine.py", [code])
    assert UserCode(tmp_path / "mine.py").hash == "d331c000fddbe7b4"


def test_a_saved_copy_is_the_same_code_and_lives_beside_a_later_version(folder, tmp_path):
    write_lines(folder / "late.py", ["N = 2000"])
    code = UserCode(folder / "mine.py")
    write_lines(folder / "one.py", ["N = 2"])
    saved = UserCode(tmp_path / code.save(tmp_path))
    assert saved.hash == code.hash
    assert [c.load().total() for c in (UserCode(folder / "mine.py"), saved)] == [2124, 2112]


def test_a_helper_on_the_python_path_counts_too(folder, tmp_path, monkeypatch):
    (folder / "late.py").rename(tmp_path / "late.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert UserCode(folder / "mine.py").sources["late"].file == tmp_path / "late.py"


@pytest.mark.parametrize("line, error", [("N = (", "SyntaxError"), ("1 / 0", "ZeroDivisionError")])
def test_an_error_names_the_helper_and_its_line(folder, line, error):
    write_lines(folder / "pack/three.py", ["", line])
    with pytest.raises(UserError, match=f"{Path('pack/three.py')}, line 2: {error}"):
        UserCode(folder / "mine.py").load()


def test_a_file_reached_by_changing_the_path_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    far, found = tmp_path / "far/far_helper.py", set()
    lines = ["import sys", f"sys.path.insert(0, {str(far.parent)!r})", "import far_helper"]
    write_lines(tmp_path / "mine.py", lines)
    for number in range(2):
        write_lines(far, [f"N = {number}"])
        found.add(code_of(name := UserCode(tmp_path / "mine.py").load().__name__).identity)
        del sys.modules[name], sys.modules["far_helper"]
    assert len(found) == 2
