"""Finding, before any training, that GEMBA would need more requests than the study allows."""

from pathlib import Path

from natlab.config import Study
from natlab.config.schema import OutputEntry
from natlab.data.read import read_lines
from natlab.data.sets import TextSet
from natlab.data.spec import files_of
from natlab.driver.forecast import Forecast
from natlab.evaluation.cache import Segment
from natlab.evaluation.gemba import Answers, check_requests
from natlab.evaluation.judging import segments_of
from natlab.ledger import content
from natlab.stages.judges import Gemba


def _coming(
    translation: Path, test: TextSet, given: OutputEntry | None, forecast: Forecast
) -> list[str] | None:
    """The lines that a translation will have, if they are known."""
    path = translation if translation.exists() else forecast.layout.aside(translation)
    if path.exists() and forecast.expected(translation) == content(path):
        return list(read_lines(path))
    if given:
        file = Path(given.file)
        return test.read_outputs(file, given.system) if file.exists() else None
    # Without a receipt it is an earlier release's, whose weights give the same lines.
    if path.exists() and not forecast.earlier_receipt(forecast.makers[translation]):
        return list(read_lines(path))
    return None


def _most_requests(job: Gemba, study: Study, forecast: Forecast) -> int:
    """A translation that is yet to be made counts in full: it may differ from all others."""
    specs = {name: study.spec(name) for name in job.tests}
    # A dry run downloads nothing.
    tests = {n: TextSet.read(p) for n, p in specs.items() if all(map(Path.exists, files_of(p)))}
    known, unknown = set[Segment](), 0
    for system, name, translation in (text for text in job.texts if text[1] in tests):
        test = tests[name]
        lines = _coming(translation, test, study.systems[system].outputs.get(name), forecast)
        if lines is not None and len(lines) == len(test):
            known.update(*segments_of(test, lines, job.options.use_reference))
        else:
            unknown += sum(map(len, segments_of(test, [""] * len(test), job.options.use_reference)))
    if unknown + len(known) > job.options.max_requests:
        known -= Answers(job.source, job.target, job.options, job.cache).get(known).keys()
    return unknown + len(known)


def check_budget(study: Study, forecast: Forecast) -> None:
    for job in (task.job for task in forecast.stale if isinstance(task.job, Gemba)):
        check_requests(_most_requests(job, study, forecast), job.options)
