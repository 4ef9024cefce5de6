"""Writing any file so that nothing of the user's is replaced, and a failure leaves the old file whole."""

import hashlib
import os
import re
import secrets
import shutil
from os import PathLike
from pathlib import Path

from ..errors import DataError

_NETCDF = b"\x89HDF"
_PNG = b"\x89PNG"
_SIGNATURE = b"\n<!-- Made with bayesmix: "
_NOT_NETCDF = re.compile(
    r"(?i)\.(csv|tsv|txt|xls[xmb]?|ods|parquet|pq|json|html?|md|png|jpe?g|svg|pdf|docx?|zip|gz|bz2|xz|zarr"
    r"|pkl|pickle|joblib|np[yz]|rds|py|ipynb)"
)
# Our tables end with the clusters and then their probabilities: by number or, after a typicality, by class.
_CLUSTERS = rb'[,\t]"?cluster(_.*)?'
_BY_NUMBER = rb"([,\t]probability_\d+_*)+"
_BY_CLASS = rb'(,probability_[^,"]*|\tprobability_[^\t"]*|[,\t]"probability_([^"]|"")*")+'
_ZONES = rb"zone,(sequence,)?cluster,first,last,rows,probability,first_sure,last_sure"
_OUR_HEADER = re.compile(
    rb".*(%b%b|[,\t]typicality_*(,stability_*)?%b%b|%b)\r?\n"
    % (_CLUSTERS, _BY_NUMBER, _CLUSTERS, _BY_CLASS, _ZONES),
    re.S,
)


def check_target(path: str | PathLike[str], overwrite: bool = False) -> Path:
    """The file that `path` stands for, unless it cannot be written or holds what bayesmix did not write."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise DataError(f"Cannot write {path}: give a file's name, in a folder that exists.")
    if target.exists() and target.stat().st_size and not overwrite and not _is_ours(target):
        raise DataError(
            f"{path} exists, and bayesmix did not write it. Choose another name, or replace it with "
            "--force (overwrite=True)."
        )
    if target.exists():
        _check_writable(target)
    return target


def _check_writable(file: Path) -> None:
    """Windows locks a file that a spreadsheet has open. That should be found before the work, and not after."""
    try:
        file.open("r+b").close()
    except PermissionError:
        raise DataError(
            f"Cannot write {file}: it is open in another program, such as Excel, or is read-only. Close it, or "
            "choose another name."
        ) from None


def check_fit_name(path: str | PathLike[str]) -> None:
    """Refuse to save a fit under the extension of another format."""
    if _NOT_NETCDF.fullmatch(Path(path).suffix):
        raise DataError(f"Cannot write {path}: a saved fit is netCDF. Give a name that ends in .nc.")


def write_bytes(path: str | PathLike[str], content: bytes, *, overwrite: bool = False) -> None:
    """Write `content` as the file `path`. Only with `overwrite` does it replace a file that is not ours."""
    if content.startswith(_NETCDF):
        check_fit_name(path)
    target = check_target(path, overwrite)
    draft = target.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        reason = error.strerror or error
        remedy = "Close it in other programs" if isinstance(error, PermissionError) else "Make room"
        raise type(error)(f"Cannot write {path} ({reason}). {remedy}, or choose another place.") from None
    finally:
        if draft.exists():
            draft.unlink()


def signed(text: bytes) -> bytes:
    """SVG or Markdown with a last line by which it is known as ours, until someone edits it."""
    return text + _SIGNATURE + hashlib.sha256(text).hexdigest()[:16].encode() + b" -->\n"


def _is_ours(file: Path) -> bool:
    with file.open("rb") as opened:
        start = opened.read(4_000_000)  # more than the header of the widest table
    if start.startswith(_NETCDF):
        return _is_saved_fit(file)
    if start.startswith(_PNG):
        return b"Software\0bayesmix" in start
    if start.startswith(b"<!doctype html>"):
        return b'<p class="quiet">Made with bayesmix ' in file.read_bytes()
    if file.suffix in (".svg", ".md"):
        content = file.read_bytes()
        return content == signed(content.rpartition(_SIGNATURE)[0])
    return bool(_OUR_HEADER.fullmatch(_first_record(start)))


def _first_record(start: bytes) -> bytes:
    """The first line of a table, with any line breaks that are quoted in it."""
    record = re.match(rb'(?:[^"\n]++|"[^"]*+")*+\n', start)
    return record[0] if record else b""


def _is_saved_fit(file: Path) -> bool:
    import h5py

    try:
        with h5py.File(file, "r") as saved:
            return "bayesmix_format" in saved.attrs
    except OSError:
        return False
