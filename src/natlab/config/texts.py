"""Where a study's texts come from: users' files, named downloads or the generator."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any

from natlab.config.evaluations import CterEntry
from natlab.data.codec import Languages
from natlab.data.downloads import DOWNLOADS, data_folder, fetch
from natlab.data.headings import lines_above, misnamed
from natlab.data.language_codes import base_language
from natlab.data.read import OPENING_LINES, opening_rows
from natlab.data.spec import TextSpec, columns_of, has_reference, has_source
from natlab.data.synthetic import Domain
from natlab.errors import at_most, suggest
from natlab.files import mode_of
from natlab.settings import Key, SettingError, checked


@dataclass(frozen=True, kw_only=True)
class TextEntry:
    source: str | None = None
    target: str | list[str] | None = None
    references: list[str] | str | None = None  # by name, from a target in XML or SGML
    tsv: str | None = None
    columns: tuple[int, int] | None = None  # of the source and the target in it, from 1
    header: bool | int | None = None  # or the number of lines above the first pair
    quoted: bool | None = None
    download: str | None = None
    synthetic: int | None = None  # this many pairs of the invented languages
    domain: Domain = "usual"  # of those
    cter: CterEntry | None = None  # for CoGnition's test set

    def __post_init__(self) -> None:
        if (
            sum(map(bool, [self.source or self.target, self.tsv, self.download, self.synthetic]))
            > 1
        ):
            raise ValueError("give source and target, or one of tsv, download and synthetic")
        if self.synthetic and self.synthetic < 0:
            raise ValueError("synthetic must be a number of pairs")
        at_most(self, synthetic=5_000_000)
        if self.references and not isinstance(self.target, str):
            raise ValueError("references chooses from one XML or SGML file. Give it as target")
        for name in self.layout() if not self.tsv else []:
            raise ValueError(f"{name} is for a tsv file. Remove it")
        if self.columns and (min(self.columns) < 1 or len(set(self.columns)) < 2):
            raise ValueError("columns must be two different numbers, counted from 1")
        if self.header and not 0 < self.header < OPENING_LINES:
            raise ValueError("header must be true, false or the few lines above the first pair")
        if self.cter and not (self.source or self.tsv or self.download):
            raise ValueError("cter needs the test set's source. Add it")
        if self.domain != "usual" and not self.synthetic:
            raise ValueError(
                "domain is for synthetic data. List test sets under the study's domains"
            )

    def layout(self) -> dict[str, Any]:
        """What is said of a TSV file."""
        given = {"columns": self.columns, "header": self.header, "quoted": self.quoted}
        return {name: value for name, value in given.items() if value is not None}


def existing(name: str, key: Key, folder: bool = False) -> str:
    """A path may start with $NATLAB_DATA, the data folder."""
    path = Path(re.sub(r"^\$NATLAB_DATA(?=/)", lambda _: str(data_folder()), name))
    path = path.expanduser() if name.startswith("~/") else path
    if {"{", "}"} & set(str(path)):
        raise SettingError(key, f"Snakemake reads the braces in '{name}' as a pattern. Rename it.")
    kind = "folder" if folder else "file"
    try:
        if (S_ISDIR if folder else S_ISREG)(mode_of(path)):
            return str(path)
        hint = suggest(path.name, (p.name for p in path.parent.glob("*")))
    except OSError as error:
        raise SettingError(key, f"cannot look at {name[:200]}: {error.strerror}.") from None
    hint = f" {hint}" if hint.startswith("Did") else ""
    raise SettingError(key, f"there is no {kind} {path}; paths start from {Path.cwd()}.{hint}")


class Texts:
    """Turns entries into specs, and notes the files that must be downloaded first."""

    def __init__(self, languages: Languages, seed: int) -> None:
        self.languages, self.seed = languages, seed
        self.downloads: dict[str, list[Path]] = {}  # the missing files of each
        self.synthetic = False

    def download(self, dry_run: bool) -> None:
        """Name each file that is missing and, but for a dry run, fetch it."""
        for name, paths in self.downloads.items():
            for path in paths:
                print(f"natlab: needs the download {path}", file=sys.stderr)
            if not dry_run:
                fetch(name, DOWNLOADS[name])

    def spec(self, values: Any, key: Key) -> TextSpec:
        entry = checked(TextEntry, {"download": values} if isinstance(values, str) else values, key)
        spec = self._spec(entry, key)
        if entry.cter:
            spec["cter"] = {k: existing(v, (*key, "cter", k)) for k, v in vars(entry.cter).items()}
        return spec

    def _spec(self, entry: TextEntry, key: Key) -> TextSpec:
        if entry.synthetic:
            self.synthetic, name = True, "-".join(map(str, key))
            arguments = {"name": name, "pairs": entry.synthetic, "seed": self.seed}
            return {"synthetic": arguments | {"domain": entry.domain}}
        if entry.tsv:
            layout = {"layout": entry.layout()} if entry.layout() else {}
            path = existing(entry.tsv, (*key, "tsv"))
            self._check_header(Path(path), entry, key)
            return {"tsv": path, **layout}
        if entry.download:
            return self._download(entry.download, key)
        targets = [entry.target] if isinstance(entry.target, str) else entry.target or []
        spec: TextSpec = {
            "source": entry.source and existing(entry.source, (*key, "source")),
            "targets": [existing(name, (*key, "target")) for name in targets],
        }
        if names := [entry.references] if isinstance(entry.references, str) else entry.references:
            spec |= {"targets": spec["targets"] * len(names), "references": names}
        self._check_direction(spec, key)
        return spec

    def _check_direction(self, spec: TextSpec, key: Key) -> None:
        """WMT's XML states its languages, and the files of the two directions look alike."""
        for column in (c for c in columns_of(spec) if ".xml" in c.path.name.lower()):
            ours = self.languages.source if column.role == "src" else self.languages.target
            theirs = column.languages().get(column.role)
            if theirs and base_language(theirs) != base_language(ours):
                problem = f"the <{column.role}> of {column} is in {theirs}, not {ours}."
                raise SettingError(key, f"{problem} Take the file of this study's direction.")

    def _check_header(self, path: Path, entry: TextEntry, key: Key) -> None:
        """A header that is passed over unread may say that the columns are the other way round."""
        rows, columns = opening_rows(path), entry.columns or (1, 2)
        codes = self.languages.source, self.languages.target
        if entry.header is None and rows and {*codes} == {c.lower() for c in rows[0]} != {codes[0]}:
            order = [[cell.lower() for cell in rows[0]].index(code) + 1 for code in codes]
            remedy = "`header: true`" + f" and `columns: {order}`" * (order != [1, 2])
            raise SettingError(key, f"line 1 of {path} names its columns. Add {remedy}.")
        above = lines_above(path, rows, entry.header)
        chosen, counted = bool(entry.columns), entry.header is not True
        for row in rows[:above]:
            names = tuple(row[column - 1] for column in columns if column <= len(row))
            if len(names) == 2 and (problem := misnamed(names, codes, chosen, counted)):
                remedy = (
                    f"Choose the source's and the target's, as in `columns: {[*columns[::-1]]}`."
                )
                if not misnamed(names, codes, chosen, counted=True):
                    remedy = f"If that is the right column, give `header: {above}`."
                raise SettingError(key, f"in {path}, {problem}. {remedy}")

    def parallel(self, values: Any, key: Key) -> TextSpec:
        spec = self.spec(values, key)
        if not (has_source(spec) and has_reference(spec)):
            raise SettingError(key, "needs both a source and a target.")
        return spec

    def corpus(self, values: Any, key: Key) -> list[TextSpec]:
        """A training corpus: one entry, or a list of them."""
        if values and isinstance(values, list):
            return [spec for i, item in enumerate(values) for spec in self.corpus(item, (*key, i))]
        spec = self.parallel(values, key)
        if len(spec.get("targets", [])) > 1:
            raise SettingError((*key, "target"), "a training corpus has one target. List corpora.")
        return [spec]

    def _download(self, name: str, key: Key) -> TextSpec:
        if name not in DOWNLOADS:
            hint = f"{suggest(name, DOWNLOADS)} For files, write {{source: FILE, target: FILE}}."
            raise SettingError(key, f"there is no download '{name}'. {hint}")
        download = DOWNLOADS[name]
        source, target = map(base_language, (self.languages.source, self.languages.target))
        for language in {source, target} - download.texts.keys():
            known = " and ".join(download.texts)
            raise SettingError(key, f"'{name}' is in {known}, not {language}.")
        paths = {role: data_folder() / file.path for role, file in download.files.items()}
        # A file that is there is used as it is.
        if missing := [path for path in paths.values() if not path.exists()]:
            self.downloads[name] = missing
        spec: TextSpec = {"source": str(paths[source]), "targets": [str(paths[target])]}
        if download.cter and target == "zh":
            spec["cter"] = {role: str(paths[role]) for role in download.cter}
        return spec
