from itertools import islice

from natlab.data.language import LanguageCheck
from natlab.data.read import read_lines


def test_many_lines_at_once_are_judged_as_the_library_judges_each(shared):
    names = ["wmt-news-de-en/train.de.gz", "multidomain-de-en/it/test.de.gz"]
    names += ["wmt16-en-ro/dev.ro.gz", "cognition-en-zh/valid.zh.gz"]
    lines = [line for name in names for line in islice(read_lines(shared / name), 500)]
    check, odd = (
        LanguageCheck(),
        ["", "a", "GUTEN MORGEN, LIEBE LEUTE", "12 34", "e\u0301" * 40],
    )
    expected = [check.is_foreign(line, {"de"}) for line in lines + odd]
    assert check.foreign(lines + odd, {"de"}) == expected and 900 < sum(expected) < 1200
    assert check.leaders(lines[:500]) == [check.model.classify(line)[0] for line in lines[:500]]
    assert check.foreign([""], {"de"}) == [False] and check.foreign([], {"de"}) == []
