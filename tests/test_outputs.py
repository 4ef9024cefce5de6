import gc
import resource
import shutil

import pytest
import xarray as xr

import bayesmix as bm
from bayesmix.io.writing import check_target, write_bytes
from tests.cases import ROOT


def test_files_of_the_first_release_are_known_as_ours(tmp_path):
    shutil.copy(ROOT / "tests" / "references" / "point-1.nc", tmp_path / "em.nc")
    contents = {
        "report.html": b'<!doctype html><p class="quiet">Made with bayesmix 0.1.0',
        "assignments.csv": b'\xef\xbb\xbfrow,"a\nb",cluster_em,cluster_cem,probability_0,probability_1\r\n',
        "classes.csv": b'row,typicality,cluster,"probability_Crete, west",probability_Egypt\n',
        "rows.csv": b"\xef\xbb\xbfrow,a,cluster,probability_0\n1,2,0,1.0\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    for name in [*contents, "em.nc"]:
        assert check_target(tmp_path / name) == tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        b"sample,cluster\n1,2\n",
        b"row,cluster,probability_0,my notes\n",
        b"row,typicality,cluster,probability_Egypt,my notes\n",
        b"row,cluster,probability_high\n",
        b"<!doctype html><p>Mine",
        b"\x89PNG of my own",
        bytes(xr.Dataset({"a": 1}).to_netcdf(engine="h5netcdf")),
    ],
    ids=["table", "annotated", "annotated classes", "look-alike", "page", "figure", "netCDF"],
)
def test_another_file_is_replaced_only_when_asked(tmp_path, content):
    file = tmp_path / "mine"
    file.write_bytes(content)
    with pytest.raises(bm.DataError, match="--force"):
        write_bytes(file, b"new")
    assert file.read_bytes() == content
    write_bytes(file, b"new", overwrite=True)
    assert file.read_bytes() == b"new"


def test_a_refused_save_can_be_collected(tmp_path):
    fit = bm.load(ROOT / "tests" / "references" / "point-1.nc")
    for _ in range(5):
        with pytest.raises(bm.DataError, match="Cannot write") as refusal:
            fit.save(tmp_path / "nowhere" / "fit.nc")
        del refusal
        gc.collect()


def test_a_save_past_a_size_limit_is_one_message_and_leaves_no_draft(tmp_path):
    file = tmp_path / "fit.nc"
    shutil.copy(ROOT / "tests" / "references" / "point-1.nc", file)
    fit, before, limits = bm.load(file), file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"Cannot write .*fit.nc \(File too large\)"):
            fit.save(file)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])


def test_a_file_that_another_program_has_locked_is_found_before_the_work(tmp_path, monkeypatch):
    (file := tmp_path / "assignments.csv").write_text("row,cluster,probability_0\n")
    opener = type(file).open

    def as_on_windows(path, mode="r", *arguments):
        if "+" in mode:
            raise PermissionError(13, "Permission denied")
        return opener(path, mode, *arguments)

    monkeypatch.setattr(type(file), "open", as_on_windows)
    with pytest.raises(bm.DataError, match=r"assignments\.csv: .*another program"):
        check_target(file)
