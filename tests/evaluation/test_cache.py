import hashlib
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from chat_server import chat_server

from natlab.errors import UserError
from natlab.evaluation.cache import ScoreCache, Segment
from natlab.evaluation.gemba import GembaOptions, gemba_scores

SEGMENTS = [Segment("Grüße\t", "Hello", f"Hi {n}") for n in range(6)]
SCORES = dict(zip(SEGMENTS, [0.0, 87.5, -3.25, 1e-7, 100 / 3, 100.0], strict=True))


def released_database(path, scorer, scores):
    """As natlab 0.1.0 wrote it."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS scores_v1 (key BLOB PRIMARY KEY, score)")
        for segment, score in scores.items():
            text = "".join(json.dumps(part, separators=(",", ":")) for part in (scorer, segment))
            row = hashlib.sha256(text.encode()).digest(), score
            database.execute("INSERT INTO scores_v1 VALUES (?, ?)", row)


def test_no_two_jobs_write_one_file_and_each_reads_the_others(tmp_path):
    jobs = [ScoreCache(tmp_path, "comet") for _ in range(3)]
    for number, (segment, score) in enumerate(SCORES.items()):
        jobs[number % 3].put({segment: score})
    assert [len(file.read_text().splitlines()) for file in tmp_path.iterdir()] == [2, 2, 2]
    assert all(job.get(SEGMENTS) == SCORES for job in jobs)
    assert ScoreCache(tmp_path, "bleurt").get(SEGMENTS) == {}


def test_a_score_that_was_given_twice_stays_the_first(tmp_path):
    for score in range(8):
        ScoreCache(tmp_path, "judge").put({SEGMENTS[0]: score})
        assert ScoreCache(tmp_path, "judge").get(SEGMENTS) == {SEGMENTS[0]: 0}


@pytest.mark.parametrize("padding", [b"", b"\0" * 9])
def test_a_file_cut_anywhere_gives_no_wrong_score(tmp_path, padding):
    cache = ScoreCache(tmp_path, "judge")
    cache.put(SCORES)
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    for end in range(len(whole) + 1):
        file.write_bytes(whole[:end] + padding)
        assert cache.get(SEGMENTS) == dict(list(SCORES.items())[: whole[:end].count(b"\n")])


def test_the_released_database_is_moved_over_once(tmp_path):
    folder = tmp_path / "why? 100%" / ".scores"
    folder.parent.mkdir()
    for scorer in ("comet", "bleurt"):
        released_database(folder.parent / ".scores.sqlite", [scorer], SCORES)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda s: ScoreCache(folder, [s]).get(SEGMENTS), ["comet", "bleurt"] * 2)
    assert list(found) == [SCORES] * 4
    assert list(folder.parent.iterdir()) == [folder] and len(list(folder.glob("*.tsv"))) == 1


def test_what_a_judge_was_paid_for_is_not_asked_again(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with chat_server() as server:
        scorer = ["gemba-da", server.url, "judge", "fabec5b8801c27a1", 0.0]
        released_database(tmp_path / ".scores.sqlite", scorer, SCORES)
        options = GembaOptions(model="judge", base_url=server.url)
        scores, signature = gemba_scores(SEGMENTS, "de", "en", options, tmp_path / ".scores")
    assert scores == list(SCORES.values()) and not server.requests
    assert signature.endswith("|temp:0,0.4,0.8")


def test_a_damaged_database_is_named_and_kept(tmp_path):
    (old := tmp_path / ".scores.sqlite").write_text("not a database, " * 20)
    with pytest.raises(UserError, match=r"\.scores\.sqlite.*backup"):
        ScoreCache(tmp_path / ".scores", "judge")
    assert old.read_text() == "not a database, " * 20
