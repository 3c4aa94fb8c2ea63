"""`natlab report`, of one study or over several."""

from pathlib import Path

from natlab.commands import study_file
from natlab.config import load_study
from natlab.driver.unfinished import report_now
from natlab.driver.upgrade import refuse_old
from natlab.errors import UserError
from natlab.layout import joint_report
from natlab.publish.results import Results


def report(configs: list[str]) -> Path:
    files = list(map(study_file, configs))
    if len(files) == 1:
        return report_now(files[0])
    from natlab.publish.several import write_joint_report

    layouts = [load_study(file).layout for file in files]
    names = [layout.root.name for layout in layouts]
    for layout in layouts:
        if names.count(layout.root.name) > 1:
            raise UserError(f"Two of these studies are named '{layout.root.name}'. List each once.")
        refuse_old(layout)
    for file in files:
        report_now(file)
    return write_joint_report([Results(one.settings) for one in layouts], joint_report(names))
