"""The data sets that ship with the package."""

from pathlib import Path

import pandas as pd

from ..errors import one_of

DATASETS = Path(__file__).with_name("datasets")


def load_dataset(name: str) -> pd.DataFrame:
    """Load a bundled table.

    The tables keep their own licences: see ``NOTICE.md`` beside them, whose entry for this table is
    also in ``attrs["source"]``.

    Parameters
    ----------
    name : {"arctic_lake", "olive_oil", "twins", "faithful", "eustock_returns", "carcinoma"}

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        With labels and covariates as well as the columns to fit.
    """
    one_of("name", name, sorted(path.stem for path in DATASETS.glob("*.csv")))
    frame = pd.read_csv(DATASETS / f"{name}.csv")
    notice = (DATASETS / "NOTICE.md").read_text(encoding="utf-8")
    frame.attrs["source"] = " ".join(notice.split(f"## {name}\n")[1].split("\n## ")[0].split())
    return frame
