"""The tables of sequencing pipelines, each known by its whole signature: mothur, Bracken, MetaPhlAn and biom."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.cells import BLANK, FAULT, NUMBER, TEXT, Cells
from ...data.kinds import COMPOSITIONAL, COUNTS
from ...data.names import VARIANT
from ...effort import HEAD_ROWS
from ...errors import DataError, listing
from ..layout import Table, add_corner
from ..options import Reading
from ..sheet import Sheet
from ..summaries import SUMMARIES
from .question import are_reads, are_samples
from .ranks import BY_PREFIX, RANKS, Lineage, lineage_of

_BIOM = r"(?:# ?|X\.)(?:OTU|ASV|feature)[ _.]?ID"
_OTU_ID, _CLADES = r"OTU[ _]?ID", r"#?clade[ _]?name"  # which an ordinary table may have too
FIRST_HEADER = f"{_BIOM}|{_OTU_ID}|{_CLADES}"
_BIOM_TITLE = r"(?i)# ?(?:Constructed from biom file|QIIME .*OTU table)"
_SHARED = ("label", "group", r"num[ _]?(?:otu|asv|phylo)\w*")
_TAX_ID, _TAX_LEVEL = r"taxonomy[ _]?id", r"taxonomy[ _]?lvl"
_BRACKEN = rf"{_TAX_LEVEL}|.*bracken.*[ _](?:num|frac)"
_CLADE, _LINEAGE = r"(?:[a-z]|sk)__.*", r"(?:[kd]|sk)__[^|]*\|[a-z]__.*"
_UNCLASSIFIED = r"unclassified|unknown"
_TAXONOMY = r"taxon(omy)?[ _]?\d*|(consensus ?)?lineage"
# What pipelines write of each taxon, beside its samples.
_BOOKKEEPING = (
    r"(\w+[ _.])?(length|len|boot(strap)?s?|confidence|identity|similarity|e[ _.-]?value|bit[ _.]?score|coverage"
    r"|tax(on(omy)?)?[ _.]?id)|boot(strap)?[ _.]\w+|(seq|amplicon)len\w*|pid(ent)?|gc([ _.]content)?"
    r"|total([ _.]\w+)?|prevalence|spread|cloud"
)


@dataclass
class Taxa:
    """A pipeline's table. The first column of its body has the samples' names."""

    table: Table
    note: str
    lineages: list[Lineage] | None = None  # of its other columns, if their names are not those
    samples: list[str] | None = None  # their names, if they are not as typed
    kind: str | None = None
    nested: bool = False  # whether each clade also has a row for all that it is part of
    at_rank: bool = False  # whether the rank that was asked for has been taken


def find_taxa(cells: Cells, how: Reading, stem: str) -> Taxa | None:
    """The table of a file that is named `stem`, or None if it is in no pipeline's format."""
    filled = cells.kind[cells.page.grid] != BLANK
    if filled.any(axis=0).sum() < 2:
        return None
    grid = cells.page.grid[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    if how.header is False:
        return _mothur(cells, grid, how)
    # A format says where its samples are, even if the user has turned it.
    inside = filled.sum(axis=1)[filled.any(axis=1)] > 1
    if (
        inside.sum() > 1
        and is_signed(cells.texts(grid[inside, 0][:HEAD_ROWS]))
        and _is_turned(cells, grid[inside])
    ):
        grid = grid[inside].T
    taxa = _mothur(cells, grid, how) or _bracken(cells, grid, how, stem)
    if taxa is not None:
        return taxa
    head = grid[:HEAD_ROWS]
    keyed = cells.match(head, "#OTU ID").any(axis=0)  # a spreadsheet's user may have moved the column
    keyed |= cells.match(head, _CLADES).any(axis=0) & cells.match(head, _CLADE).any(axis=0)
    grid = _in_front(grid, np.flatnonzero(keyed)[:1])
    if not cells.match(grid[:1, 0], f"#.*|{FIRST_HEADER}").any():
        add_corner(cells, grid)
    return _metaphlan(cells, grid, stem) or _otu_table(cells, grid, how)


def is_signed(header: Sequence[str]) -> bool:
    """Whether a header has a name that is part of a format's signature."""
    pattern = re.compile("|".join([_BIOM, _CLADES, _SHARED[-1], _BRACKEN]), re.I)
    return any(map(pattern.fullmatch, header))


def _is_turned(cells: Cells, grid: Array) -> bool:
    """Whether the first column is a header: it has mothur's or Bracken's names, or the first row has the taxa's."""
    is_listed = cells.match(grid[1:HEAD_ROWS, 0], f"{_SHARED[-1]}|{_BRACKEN}").any()
    return bool(
        is_listed or cells.match(grid[0, 1:], VARIANT).mean() > cells.match(grid[1:, 0], VARIANT).mean()
    )


def add_absent_taxa(sheet: Sheet, fitted: Sequence[str]) -> None:
    """Give a pipeline's table zeros for those `fitted` taxa that it lacks, as it lists only what was found."""
    listed = {name.lower() for name in sheet.frame}
    absent = [name for name in fitted if name.lower() not in listed]
    if sheet.kind is None or len(absent) in (0, len(fitted)):
        return
    sheet.frame = pd.concat([sheet.frame, pd.DataFrame(0, sheet.frame.index, absent)], axis=1)
    sheet.numeric += absent
    sheet.notes.append(f"The file does not list {listing(absent)}, so each is taken as 0.")


def _mothur(cells: Cells, grid: Array, how: Reading) -> Taxa | None:
    """Rows of a label, a sample, the number of OTUs and their counts. Each label has all the samples."""
    top, keys = _header_with(cells, grid, _SHARED)
    if top is None and not _counts_its_otus(cells, grid):
        return None
    grid = _in_front(grid, keys)
    is_header = cells.match(grid[:, 0], "label")
    is_row = (
        (cells.kind[grid[:, 2:]] >= FAULT).any(axis=1) & (np.arange(len(grid)) >= (top or 0)) & ~is_header
    )
    rows = _some(grid[is_row])
    labels = pd.Series(cells.texts(rows[:, 0]))
    if cells.text.take(rows[:, 1]).is_unique:  # no sample comes twice, so there is only one table
        labels[:] = labels.mode()[0]
    known = labels.unique().tolist()
    label = known[0] if how.taxon_rank is None else str(how.taxon_rank)
    if label not in known:
        raise DataError(
            f"The file has no label {label!r}, only {listing(known, 20)}. Give one (--taxon-rank)."
        )
    rows = rows[labels == label]
    n_otus = int(np.nanmax(cells.point[rows[:, 2]], initial=0))
    if top is None:
        named = 3 + np.arange(n_otus)
        names = [f"Otu{j:0{len(str(n_otus))}}" for j in range(1, n_otus + 1)]  # as mothur numbers them
    else:
        header = grid[np.flatnonzero(is_header[: np.argmax(grid[:, 0] == rows[0, 0])])[-1]]
        if len(known) > 1:  # a coarser label has fewer OTUs than the header names
            header = np.where(np.arange(len(header)) < 3 + n_otus, header, -1)
        named = _named(cells, header, rows, 3)
        names = cells.texts(header[named])
    note = f"Read as a mothur shared file, at the label {label!r}."
    if len(known) > 1:
        note += f" It has {listing(known, 20)}: choose with --taxon-rank."
    table = Table(["", *names], rows[:, np.append(1, named)], list(grid[~is_row & ~is_header]))
    return Taxa(table, note, kind=_kind(cells, table), at_rank=True)


def _counts_its_otus(cells: Cells, grid: Array) -> bool:
    """Whether the rows are mothur's without their header: the third cell of each says how many follow it."""
    filled = cells.kind[grid] != BLANK
    is_row = filled.sum(axis=1) > 2
    if grid.shape[1] < 5 or is_row.sum() < 2 or not (cells.point[grid[is_row, 2]] >= 2).all():
        return False
    widths = grid.shape[1] - filled[is_row, ::-1].argmax(axis=1)
    stated = pd.Series(cells.point[grid[is_row, 2]])
    by_label = pd.Series(widths - 3).groupby(cells.text.take(grid[is_row, 0]).to_numpy())
    return bool((by_label.transform("max") == stated).all() and by_label.size().max() > 1)


def _bracken(cells: Cells, grid: Array, how: Reading, stem: str) -> Taxa | None:
    """A taxon's name, id and rank; and then the reads and the fraction of each sample, or of one."""
    top, _ = _header_with(cells, grid, [_BRACKEN])
    if top is None:
        return None
    name, tax_id, level = (
        np.flatnonzero(cells.match(grid[top], key))[:1] for key in ("name", _TAX_ID, _TAX_LEVEL)
    )
    keys = np.concatenate([name, tax_id, level])
    grid = _in_front(grid, keys)
    header, (rows, skipped) = grid[top], _rows(cells, grid, top)
    named = _named(cells, header, rows, 1)
    for ending in ("[ _]num", "new.est.reads", "[ _]frac"):
        if len(columns := named[cells.match(header[named], f".*{ending}")]):
            break
    names = cells.page.column(rows[:, 0])
    ids = cells.page.column(rows[:, 1]) if len(name) and len(tax_id) else names
    if not len(keys) or not len(columns) or not ids.is_unique:
        return None
    names = names.mask(names.duplicated(keep=False), (names + " " + ids).str.strip())
    if len(level):
        kept = _at_level(cells.page.column(rows[:, len(keys) - 1]), how.taxon_rank)
        names, rows = names[kept], rows[kept]
    typed = [re.sub(f"(?i){ending}$", "", sample) or stem for sample in cells.texts(header[columns])]
    samples = [re.sub(r"(?i)(?<=.)([._]bracken.*|\.(tsv|txt))$", "", name) for name in typed]
    table = _turned(names.tolist(), header, rows, columns, skipped)
    note = f"Read as a table of Bracken's, with each sample's {'fractions' if 'frac' in ending else 'reads'}."
    samples = samples if len(set(samples)) == len(samples) else typed
    return Taxa(table, note, samples=samples, kind=_kind(cells, table), at_rank=bool(len(level)))


def _at_level(codes: pd.Series, rank: str | None) -> Array:
    """Mask (n_taxa,) of those at one rank, by Kraken's letter for each one's."""
    known = {code: BY_PREFIX.get(code.lower(), code) for code in codes.unique()}
    asked = [
        code for code, name in known.items() if rank is None or str(rank).lower() in (code.lower(), name)
    ]
    if len(asked) != 1:
        raise DataError(
            f"This table of Bracken's has no lineages, and rows of {listing(known.values())}. Give one such rank "
            "(--taxon-rank), or run Bracken at another."
        )
    return (codes == asked[0]).to_numpy()


def _metaphlan(cells: Cells, grid: Array, stem: str) -> Taxa | None:
    """A row for each clade, often of every rank, with a column for each sample or a profile of one."""
    firsts = grid[:HEAD_ROWS, 0]
    headers = cells.match(firsts, _CLADES)
    is_clade = cells.match(firsts, _CLADE)
    start = int((is_clade | cells.match(firsts, _UNCLASSIFIED)).argmax())
    if not is_clade.any() or not start:
        return None
    top = int(headers.argmax()) if headers.any() else _widest(cells, grid[:start])
    if not cells.match(firsts, f"{_CLADES}|{_LINEAGE}|#?Sample[ _]?ID|ID").any():
        return None
    header, (rows, skipped) = grid[top], _rows(cells, grid, top)
    columns, samples = _samples(cells, header, rows, _named(cells, header, rows, 1)), None
    is_profile = cells.match(header[columns], r"relative_abundance|Metaphlan\d?_Analysis")
    if is_profile.sum() == 1:
        columns = columns[is_profile]
        given = cells.texts(grid[:top][cells.match(grid[:top, 0], "#SampleID"), 1])
        samples = [next((name for name in given if not name.endswith("_Analysis")), stem)]
    values = cells.values(rows[:, columns])
    is_clade, is_rest = cells.match(rows[:, 0], _CLADE), cells.match(rows[:, 0], _UNCLASSIFIED)
    roots = is_clade & ~cells.match(rows[:, 0], r".*[|;].*")
    has_lineages = (is_clade & ~roots).any()
    nested = bool(has_lineages and (headers.any() or cells.match(firsts, _LINEAGE).any()))
    summed = values[(roots if nested and roots.any() else is_clade) | is_rest]
    # Estimated reads are counts.
    in_per_cent = not (summed < 0).any() and (np.nansum(summed, axis=0) <= 101).all()
    # A table may have been cut down to some of its clades. Bare names may be those of a table of traits.
    is_whole = are_samples(summed, cells.texts(header[columns])) or (
        nested and (in_per_cent or are_reads(summed))
    )
    if not len(columns) or (is_clade | is_rest).mean() < 0.5 or not (samples or is_whole):
        return None
    rows = rows[~is_rest | (values > 0).any(axis=1)]
    table = _turned(cells.texts(rows[:, 0]), header, rows, columns, skipped)
    kind = COMPOSITIONAL.name if in_per_cent else _kind(cells, table)
    return Taxa(table, "Read as a MetaPhlAn table.", samples=samples, kind=kind, nested=nested)


def _otu_table(cells: Cells, grid: Array, how: Reading) -> Taxa | None:
    """A row for each variant and a column for each sample, beside any taxonomy: biom's, or any that is to be turned."""
    head = grid[:HEAD_ROWS]
    signed, is_variant = cells.match(head[:, 0], _BIOM), cells.match(head[:, 0], VARIANT)
    signed |= cells.match(head[:, 0], _OTU_ID) & cells.match(head, _TAXONOMY).any(axis=1)
    titled = any(re.match(_BIOM_TITLE, comment) for comment in cells.page.comments)
    if signed.any():
        top = int(signed.argmax())
    elif titled:  # the first cell is the user's to choose
        top = _widest(cells, head)
        if cells.kind[head[-1, 0]] == NUMBER and "." in cells.texts(head[-1:, 0])[0]:
            raise DataError(
                "This biom table has lost its column '#OTU ID', of the taxa's names. Put it back."
            )
    elif how.transpose and is_variant.argmax() and is_variant[is_variant.argmax() :].mean() > 0.5:
        top = _widest(cells, head[: is_variant.argmax()])
    else:
        return None
    header = grid[top]
    rows, skipped = _rows(cells, grid, top)
    named = _named(cells, header, rows, 1)
    columns = _samples(cells, header, rows, named)
    if not len(columns):
        return None
    taxonomy, lineages = _taxonomy(cells, header, rows, named)
    table = _turned(cells.texts(rows[:, 0]), header, rows, columns, skipped)
    aside = cells.texts(header[np.setdiff1d(named, [*columns, *taxonomy])])
    note = f" Set aside: {listing(aside)}." if aside else ""
    if not (signed.any() or titled):
        return Taxa(table, f"Read as a table of taxa, with a column for each sample.{note}", lineages)
    if lineages:
        finest = ([step.name for step in lineage if step.is_named][-1:] for lineage in lineages)
        table = table._replace(
            names=["", *(" ".join([name, *last]) for name, last in zip(table.names[1:], finest))]
        )
    note = f"Read as a QIIME or biom table, with a column for each sample.{note}"
    return Taxa(table, note, lineages, kind=_kind(cells, table))


def _taxonomy(cells: Cells, header: Array, rows: Array, named: Array) -> tuple[Array, list[Lineage] | None]:
    """The columns of the taxonomy, and each row's lineage. A column that is called after a rank is of that rank."""
    ranks = {j: name.lower() for j, name in zip(named, cells.texts(header[named])) if name.lower() in RANKS}
    columns = named[cells.match(header[named], _TAXONOMY)]
    if not len(columns) and ranks:
        columns = np.array(sorted(ranks, key=lambda j: RANKS.index(ranks[j])))
        steps = (zip(cells.texts(row), (ranks[j] for j in columns)) for row in rows[:, columns])
        return columns, [sum((lineage_of(*step)[-1:] for step in row), ()) for row in steps]
    if not len(columns):
        columns = named[_is_text(cells, rows[:, named]) & ~cells.match(rows[0, named], "[ACGTN]{20,}")]
    lineages = [lineage_of(";".join(cells.texts(row))) for row in rows[:, columns]]
    return columns, lineages if len(columns) else None


def _turned(names: list[str], header: Array, rows: Array, columns: Array, skipped: list[Array]) -> Table:
    """The table of the samples in these `columns`, whose `rows` are the taxa of these `names`."""
    return Table(["", *names], np.vstack([header, rows])[:, columns].T, skipped)


def _kind(cells: Cells, table: Table) -> str | None:
    values = cells.values(table.body[:, 1:])
    return None if (values < 0).any() else (COMPOSITIONAL if (values % 1 > 0).any() else COUNTS).name


def _header_with(cells: Cells, grid: Array, names: Sequence[str]) -> tuple[int | None, Array]:
    """The first row that has all these names, if one has, and their columns."""
    head = grid[:HEAD_ROWS]
    rows = np.flatnonzero((cells.kind[head] == TEXT).sum(axis=1) >= len(names))
    found = np.array([cells.match(head[rows], name) for name in names])
    for top in np.flatnonzero(found.any(axis=2).all(axis=0)):
        return int(rows[top]), found[:, top].argmax(axis=1)
    return None, np.empty(0, int)


def _widest(cells: Cells, rows: Array) -> int:
    """The first of the rows with the most cells, which is the header among titles."""
    return int((cells.kind[rows[:, 1:]] != BLANK).sum(axis=1).argmax())


def _in_front(grid: Array, columns: Array) -> Array:
    return np.hstack([grid[:, columns], np.delete(grid, columns, axis=1)]) if len(columns) else grid


def _is_text(cells: Cells, rows: Array) -> Array:
    """Mask (n_columns,) of those with more words than values."""
    return (cells.kind[rows] == TEXT).sum(axis=0) > (cells.kind[rows] >= FAULT).sum(axis=0)


def _samples(cells: Cells, header: Array, rows: Array, named: Array) -> Array:
    """Those `named` columns that are samples, and not the taxa's taxonomy or bookkeeping."""
    is_other = cells.match(header[named], "|".join([_TAXONOMY, _BOOKKEEPING, *RANKS]))
    return named[~is_other & ~_is_text(cells, rows[:, named])]


def _rows(cells: Cells, grid: Array, top: int) -> tuple[Array, list[Array]]:
    """The rows of taxa below the header at `top`, and the other lines that are not the format's comments."""
    is_header = cells.match(grid[:, 0], re.escape(cells.text.iloc[grid[top, 0]]))
    is_header &= (cells.kind[grid] == cells.kind[grid[top]]).all(axis=1)
    kind, is_comment = cells.kind[grid[:, 1:]], cells.match(grid[:, 0], "#.*")
    is_full = 2 * (kind != BLANK).sum(axis=1) > kind.shape[1]  # such as a row of the samples' groups
    is_row = (kind == NUMBER).any(axis=1) | (is_full & ~is_comment) | cells.match(grid[:, 0], VARIANT)
    is_row &= (np.arange(len(grid)) > top) & ~is_header & ~cells.match(grid[:, 0], f"#SampleID|{SUMMARIES}")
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
            f"There are cells that the header does not name in {cells.page.name_rows(rows[stray][:5])}. "
            "Name their column, or quote any field that holds the delimiter."
        )
    return np.flatnonzero(named)[start:]
