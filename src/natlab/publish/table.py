"""The score table, for a terminal."""

from natlab.publish.results import Results


def score_table(results: Results) -> str:
    metrics = results.study["metrics"]
    values = {(s.test, s.system, s.metric): s.value for s in results.scores if s.metric in metrics}
    tables = []
    for test in dict.fromkeys(test for test, _, _ in values):
        rows = [[test, "data", *metrics]]
        for system in results.systems:
            found = [values.get((test, system, metric)) for metric in metrics]
            if any(value is not None for value in found):
                cells = ["-" if value is None else f"{value:.2f}" for value in found]
                rows.append([system, results.training_data(system), *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligns = "<<" + ">" * len(metrics)
        formats = [f"{align}{width}" for align, width in zip(aligns, widths, strict=True)]
        tables.append("\n".join("  ".join(map(format, row, formats)) for row in rows))
    note = ["The data are synthetic."] if results.study["synthetic"] else []
    return "\n\n".join(tables + note)
