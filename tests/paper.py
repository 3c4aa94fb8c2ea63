"""Putting all of an export folder into a paper, as its author would."""

import re
import subprocess


def compiled(folder, points=10):
    """The paper's text, once pdflatex has found that everything fits. It loads booktabs, and
    graphicx for the figures, which must fit a column of 7.7 cm without being scaled."""
    body = [
        rf"\begin{{table}}\centering\input{{{path}}}\caption{{A table.}}\end{{table}}\clearpage"
        for path in sorted(folder.glob("*.tex"))
    ]
    body += [
        rf"\noindent\parbox{{7.7cm}}{{\includegraphics{{{path}}}}}\clearpage"
        for path in sorted(folder.glob("*.pdf"))
    ]
    start = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs,graphicx}}"
    paper = folder.parent / "paper.tex"
    paper.write_text("\n".join([start, r"\begin{document}", *body, r"\end{document}"]))
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", paper.name]
    done = subprocess.run(command, cwd=paper.parent, capture_output=True, check=False)
    log = paper.with_suffix(".log").read_text(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert not re.findall(r"(?:Overfull|Missing character|LaTeX Warning).*\n.*", log)
    command = ["pdftotext", "-layout", paper.with_suffix(".pdf"), "-"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
