"""The tables of sequencing pipelines, each known by its signature: QIIME or biom, mothur and MetaPhlAn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.cells import BLANK, FAULT, NUMBER, TEXT, Cells
from ..data.kinds import COMPOSITIONAL, COUNTS
from ..effort import HEAD_ROWS
from ..errors import DataError, listing
from .sheet import Sheet
from .summaries import SUMMARIES

_BIOM = r"(?:# ?|X\.)(?:OTU|ASV|feature)[ _.]?ID|OTU[ _]?ID"
_CLADES = r"#?clade[ _]?name"
_SHARED = ("label", "group", r"num[ _]?(?:otu|asv|phylo)\w*")
SIGNATURE = f"{_BIOM}|{_CLADES}"  # the first cell of a header
_BIOM_TITLE = r"# ?(?:Constructed from biom file|QIIME .*OTU table).*"
_LINEAGE = r"[kd]__[^|]*\|[a-z]__.*"
_UNCLASSIFIED = r"unclassified|unknown"
_RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species", "strain")
_LEVELS = dict(zip("kpcofgst", range(len(_RANKS)))) | {"d": 0}  # by a name's prefix, as in g__Prevotella


@dataclass
class Taxa:
    """A pipeline's table. `body` has positions (n_samples, 1 + n_taxa), with the samples' names first."""

    names: list[str]
    body: Array
    skipped: list[Array]
    note: str
    groups: list[str] | None = None  # what each taxon is added to
    sample: str | None = None  # the name of a single sample
    shares: bool = False  # whether they are shares even if they are whole numbers


def find_taxa(cells: Cells, rank: str | None, stem: str) -> Taxa | None:
    """The table at this `rank`, or None if the file, named `stem`, has no pipeline's signature."""
    filled = cells.kind[cells.grid] != BLANK
    if filled.any(axis=0).sum() < 2:
        return None
    grid = cells.grid[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    head = grid[:HEAD_ROWS]
    keys = np.array([_match(cells, head, name) for name in _SHARED])
    if (headers := keys.any(axis=2).all(axis=0)).any():
        top = int(headers.argmax())
        return _mothur(cells, _in_front(grid, keys[:, top].argmax(axis=1)), top, rank)
    keyed = _match(cells, head, "#OTU ID").any(axis=0)  # a spreadsheet's user may have moved the column
    keyed |= _match(cells, head, _CLADES).any(axis=0) & _match(cells, head, _LINEAGE).any(axis=0)
    grid = _in_front(grid, np.flatnonzero(keyed)[:1])
    firsts = grid[:HEAD_ROWS, 0]
    if _match(cells, firsts, f"{_CLADES}|{_LINEAGE}").any():
        return _metaphlan(cells, grid, rank, stem)
    headers = _match(cells, firsts, _BIOM)
    if not headers.any():  # the first cell is the user's to choose
        headers[1:] = _match(cells, firsts[:-1], _BIOM_TITLE)
        if headers.any() and cells.kind[firsts[-1]] == NUMBER and "." in cells.texts(firsts[-1:])[0]:
            raise DataError(
                "This biom table has lost its column '#OTU ID', of the taxa's names. Put it back."
            )
    return _biom(cells, grid, int(headers.argmax()), rank) if headers.any() else None


def refuse_rank(rank: str | None) -> None:
    """Refuse a rank for a file that has none."""
    if rank is not None:
        raise DataError("This file has no taxonomy of QIIME, mothur or MetaPhlAn. Leave out --taxon-rank.")


def finished(sheet: Sheet, cells: Cells, taxa: Taxa) -> Sheet:
    """The sheet with its kind, and with the taxa of each group added up."""
    at = taxa.body[:, 1:]
    point, comma = cells.point[at], cells.comma[at]
    whole_by_comma = (comma % 1 == 0) & (cells.marks(at) == {","})
    values = np.where(np.isnan(point) | whole_by_comma, comma, point)
    kind = COMPOSITIONAL.name if taxa.shares or (values % 1 > 0).any() else COUNTS.name
    if taxa.sample is not None:
        sheet.frame.index = pd.Index([taxa.sample])
    if taxa.groups is not None:
        numbers, groups = sheet.numbers(sheet.numeric), dict(zip(sheet.frame, taxa.groups))
        if non_detects := list(numbers.select_dtypes(exclude="number")):
            raise DataError(f"The non-detects of {listing(non_detects)} cannot be added up. Correct them.")
        sums = numbers.T.groupby(groups, sort=False).sum(skipna=False).T
        sheet = Sheet(
            pd.concat([sums, sheet.frame.drop(columns=sheet.numeric)], axis=1), list(sums), sheet.notes
        )
    sheet.kind = None if (values < 0).any() else kind
    return sheet


def add_absent_taxa(sheet: Sheet, fitted: Sequence[str]) -> None:
    """Give a pipeline's table zeros for those `fitted` taxa that it lacks, as it lists only what was found."""
    listed = {name.lower() for name in sheet.frame}
    absent = [name for name in fitted if name.lower() not in listed]
    if sheet.kind is None or len(absent) in (0, len(fitted)):
        return
    sheet.frame = pd.concat([sheet.frame, pd.DataFrame(0, sheet.frame.index, absent)], axis=1)
    sheet.numeric += absent
    if sheet.cells:
        sheet.positions |= dict.fromkeys(absent, np.full(len(sheet.frame), sheet.cells.zero))
    sheet.notes.append(f"The file does not list {listing(absent)}, so each is taken as 0.")


def _mothur(cells: Cells, grid: Array, top: int, label: str | None) -> Taxa:
    """Rows of a label, a sample, the number of OTUs and their counts. Each label has all the samples."""
    is_row = (cells.kind[grid[:, 2:]] >= FAULT).any(axis=1) & (np.arange(len(grid)) > top)
    is_header = _match(cells, grid[:, 0], "label")
    rows = _some(grid[is_row & ~is_header])
    labels = pd.Series(cells.texts(rows[:, 0]))
    if cells.text.take(rows[:, 1]).is_unique:  # no sample comes twice, so there is only one table
        labels[:] = labels.mode()[0]
    known = labels.unique().tolist()
    label = known[0] if label is None else str(label)
    if label not in known:
        raise DataError(f"The file has no label {label!r}, only {listing(known, 20)}.", taxon_rank=known[0])
    rows = rows[labels == label]
    start = np.flatnonzero(grid[:, 0] == rows[0, 0])[0]
    header = grid[np.flatnonzero(is_header[:start])[-1]]
    if len(known) > 1:  # a coarser label has fewer OTUs than the header names
        width = 3 + int(np.nanmax(cells.point[rows[:, 2]], initial=0))
        header = np.where(np.arange(len(header)) < width, header, -1)
    named = _named(cells, header, rows, 3)
    note = f"Read as a mothur shared file, at the label {label!r}."
    if len(known) > 1:
        note += f" It has {listing(known, 20)}: choose with --taxon-rank."
    body = rows[:, np.append(1, named)]
    return Taxa(cells.texts(header[named]), body, list(grid[~is_row & ~is_header]), note)


def _biom(cells: Cells, grid: Array, top: int, rank: str | None) -> Taxa | None:
    """A row for each taxon and a column for each sample, which a taxonomy may follow."""
    header = grid[top]
    if _match(cells, header[1:], r"[kd]__.*").any():  # the user has turned it already
        return None
    rows, skipped = _rows(cells, grid, top)
    named = _named(cells, header, rows, 1)
    is_text = _is_text(cells, rows[:, named])
    is_taxonomy = _match(
        cells, header[named], "|".join([r"taxon(omy)?\d*|consensus ?lineage|domain", *_RANKS])
    )
    samples = named[~is_text & ~is_taxonomy & ~_match(cells, header[named], "confidence")]
    if not len(samples):
        return None
    names = cells.texts(rows[:, 0])
    taxonomy = named[is_taxonomy if is_taxonomy.any() else is_text]
    described = [";".join(cells.texts(row)) for row in rows[:, taxonomy]] if len(taxonomy) else names
    lineages = [_lineage(text, ";") for text in described]
    if len(taxonomy):
        names = [" ".join([name, *list(lineage.values())[-1:]]) for name, lineage in zip(names, lineages)]
    note, groups = "Read as a QIIME or biom table, with a column for each sample.", None
    if aside := cells.texts(header[np.setdiff1d(named, [*samples, *taxonomy])]):
        note += f" Set aside: {listing(aside)}."
    if rank is not None:
        level = _level(rank, lineages)
        groups = [
            ";".join(name for depth, name in lineage.items() if depth <= level) or "Unassigned"
            for lineage in lineages
        ]
        note += f" The taxa are added up by {_RANKS[level]}."
    return Taxa(names, np.vstack([header, rows])[:, samples].T, skipped, note, groups)


def _metaphlan(cells: Cells, grid: Array, rank: str | None, stem: str) -> Taxa | None:
    """A row for each clade of every rank, with a column for each sample or a profile of one."""
    firsts = grid[:HEAD_ROWS, 0]
    headers = _match(cells, firsts, _CLADES)
    if not headers.any():  # before version 3, the first of the widest rows above the clades
        above = grid[: _match(cells, firsts, rf"[a-z]__.*|{_UNCLASSIFIED}").argmax()]
        if not len(above):
            return None
        widths = (cells.kind[above] != BLANK).sum(axis=1)
        headers = widths == widths.max()
    top = int(headers.argmax())
    if _match(cells, grid[top, 1:], _LINEAGE).any():  # the user has turned it
        return _metaphlan(cells, grid[top:].T, rank, stem)
    header, (rows, skipped) = grid[top], _rows(cells, grid, top)
    named, sample = _named(cells, header, rows, 1), None
    is_id = _match(cells, header[named], r"(NCBI|clade)[ _]?tax[ _]?id")
    samples = named[~is_id & ~_is_text(cells, rows[:, named])]
    is_profile = _match(cells, header[samples], r"relative_abundance|Metaphlan\d?_Analysis")
    if is_profile.sum() == 1:
        samples = samples[is_profile]
        given = cells.texts(grid[:top][_match(cells, grid[:top, 0], "#SampleID"), 1])
        sample = next((name for name in given if not name.endswith("_Analysis")), stem)
    clades = cells.texts(rows[:, 0])
    lineages = [_lineage(clade, "|") for clade in clades]
    depths = np.array([max(lineage, default=0) for lineage in lineages])
    level = depths.max() if rank is None else _level(rank, lineages)
    parents = {clade[: bar.start()] for clade in clades for bar in re.finditer(r"\|", clade)}
    # A clade that is not divided so far stands for itself, so that the shares still add up.
    undivided = (depths < level) & np.array([clade not in parents for clade in clades])
    values = np.fmin(cells.point, cells.comma)[rows[:, samples]]
    empty = _match(cells, rows[:, 0], _UNCLASSIFIED) & ~(values > 0).any(axis=1)
    kept = ((depths == level) | undivided) & ~empty
    note = "Read as a MetaPhlAn table."
    if parents:
        note += f" The rank is {_RANKS[level]}: for another, give --taxon-rank."
    if (kept & undivided).any():
        note += f" Kept, though of a higher rank or none: {listing(cells.texts(rows[kept & undivided, 0]))}."
    body = np.vstack([header, rows[kept]])[:, samples].T
    in_per_cent = bool((np.nansum(values[kept], axis=0) <= 101).all())  # estimated reads are counts
    return Taxa(cells.texts(rows[kept, 0]), body, skipped, note, sample=sample, shares=in_per_cent)


def _match(cells: Cells, at: Array, pattern: str) -> Array:
    matches = cells.text.take(at.ravel()).str.fullmatch(f"(?i)(?:{pattern})")
    return matches.to_numpy(bool, copy=True).reshape(at.shape)


def _in_front(grid: Array, columns: Array) -> Array:
    return np.hstack([grid[:, columns], np.delete(grid, columns, axis=1)]) if len(columns) else grid


def _is_text(cells: Cells, rows: Array) -> Array:
    """Mask (n_columns,) of those with more words than values."""
    return (cells.kind[rows] == TEXT).sum(axis=0) > (cells.kind[rows] >= FAULT).sum(axis=0)


def _rows(cells: Cells, grid: Array, top: int) -> tuple[Array, list[Array]]:
    """The rows of taxa below the header at `top`, and the other lines that are not the format's comments."""
    is_header = _match(cells, grid[:, 0], re.escape(cells.text.iloc[grid[top, 0]]))
    is_header &= (cells.kind[grid] == cells.kind[grid[top]]).all(axis=1)
    kind, is_comment = cells.kind[grid[:, 1:]], _match(cells, grid[:, 0], "#.*")
    is_full = 2 * (kind != BLANK).sum(axis=1) > kind.shape[1]  # such as a row of the samples' groups
    is_row = ((kind == NUMBER).any(axis=1) | (is_full & ~is_comment)) & (np.arange(len(grid)) > top)
    is_row &= ~is_header & ~_match(cells, grid[:, 0], f"#SampleID|{SUMMARIES}")
    return _some(grid[is_row]), list(grid[~is_row & ~is_header & ~is_comment])


def _some(rows: Array) -> Array:
    if not len(rows):
        raise DataError("There are no rows of numbers below the header.")
    return rows


def _named(cells: Cells, header: Array, rows: Array, start: int) -> Array:
    """The columns from `start` on that the header names. No other may hold anything."""
    named = cells.kind[header] != BLANK
    named[:start] = True
    stray = (cells.kind[rows[:, ~named]] != BLANK).any(axis=1)
    if stray.any():
        raise DataError(
            f"There are cells that the header does not name in {cells.name_rows(rows[stray][:5])}. "
            "Name their column, or quote any field that holds the delimiter."
        )
    return np.flatnonzero(named)[start:]


def _lineage(text: str, separator: str) -> dict[int, str]:
    """A lineage's names by level, which a prefix gives or else the position. ``g__`` names nothing."""
    found = {}
    for position, part in enumerate(text.split(separator)):
        name = re.sub(r"\([\d.]+\)$", "", part.strip())  # a classifier's confidence
        if name and not name.endswith("__") and name != "NA":
            found[_LEVELS.get(name[0], position) if name[1:3] == "__" else position] = name
    return found


def _level(rank: str, lineages: list[dict[int, str]]) -> int:
    """The level of a rank that the lineages reach, given by its name or its initial."""
    levels = {level for lineage in lineages for level in lineage if level < len(_RANKS)}
    if levels <= {0}:
        refuse_rank(rank)
    words = _LEVELS | {name: level for level, name in enumerate(_RANKS)} | {"domain": 0, "sgb": 7}
    level = words.get(str(rank).lower())
    if level is None or level not in levels:
        ranks = [_RANKS[known] for known in sorted(levels)]
        raise DataError(f"The file has no rank {rank!r}, only {listing(ranks, 8)}.", taxon_rank=ranks[-1])
    return level
