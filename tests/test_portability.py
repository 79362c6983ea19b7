"""What Windows and macOS do otherwise than Linux, imitated so that any system can test it."""

import errno
import io
import locale
import ntpath
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from support import TINY, load, save_image, sizes, write

from eblcli.api.training import Training
from eblcli.cli.main import expanded
from eblcli.data.built.folder import write_built
from eblcli.data.formats import text
from eblcli.data.pictures.collection import Picture
from eblcli.data.pictures.opening import Still
from eblcli.data.queries import files_of
from eblcli.data.sources import split_lists
from eblcli.display import output
from eblcli.display.picture_folder import PictureFolders
from eblcli.engine.resources import usable_cores
from eblcli.errors import InputError
from eblcli.files import OutputFile
from eblcli.learning.frozen import cache

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        \0\2" + bytes(100)  # of the ._NAME beside a file on a USB drive


@pytest.fixture
def open_files_stay(monkeypatch):
    """Windows deletes no file that is open or mapped. Python keeps a descriptor for each map."""
    unlink = Path.unlink

    def refusing(path, missing_ok=False):
        if os.path.realpath(path) in {file.path for file in psutil.Process().open_files()}:
            raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))
        unlink(path, missing_ok)

    monkeypatch.setattr(Path, "unlink", refusing)


def features(name, numbers):
    kept, keys = cache.FeatureCache(name, 20), [number.to_bytes(cache.KEY_BYTES, "little") for number in numbers]
    kept.expect(keys)
    kept.add(keys, np.ones((len(keys), 20), np.float32))
    return kept


@pytest.fixture
def records(monkeypatch, open_files_stay):
    """Counts the records in each file of a cache that has room for ten."""
    monkeypatch.setattr(cache, "cache_folder", Path.cwd)
    monkeypatch.setenv(cache.LIMIT_VARIABLE, "1e-6")
    return lambda: {path.stem: path.stat().st_size // 100 for path in Path("features").glob("*.features")}


def test_a_file_of_features_is_let_go_before_it_starts_anew(records):
    features("a", range(4))
    features("a", range(20, 28))
    assert records() == {"a": 8}


def test_features_in_use_elsewhere_stay_and_others_make_room(records):
    features("idle", range(4))
    busy = features("busy", range(4))
    os.utime("features/busy.features", (0, 0))
    features("new", range(4))
    assert records() == {"busy": 4, "new": 4}
    features("large", range(8))
    assert records() == {"busy": 4, "large": 0} and busy.get(bytes(cache.KEY_BYTES)) is not None


@pytest.fixture
def either_case(monkeypatch):
    """On macOS `Photos` is the folder `photos`, and yet resolving a path keeps the case that was typed."""
    save_image("photos/a.png")
    if not Path("Photos").exists():
        Path("Photos").symlink_to("photos")
        monkeypatch.setattr(os.path, "realpath", lambda path, **_: os.path.abspath(path))  # noqa: PTH100


@pytest.mark.parametrize("given", ["photos", "photos/a.png"])
def test_an_input_is_never_replaced_under_another_case(either_case, given):
    with pytest.raises(InputError, match="part of the input"):
        OutputFile(Path("Photos/a.png"), force=True, inputs=[given])
    written = PictureFolders(True, [given]).save(Image.new("L", (2, 2)), Path("Photos/a.png"), Still(Path(given)))
    assert written.name == "a-2.png"


def test_a_run_does_not_replace_its_teacher_under_another_case(either_case):
    run = Training(str(write(TINY)), [], 1, Path("photos")).run
    run.best.write_bytes(run.last.read_bytes())
    with pytest.raises(InputError, match="its own teacher"):
        Training("net.yaml", [("train.teacher=photos", str(Path.cwd()))], 1, Path("Photos"), force=True)


def test_a_dataset_does_not_replace_its_source_under_another_case(either_case):
    write_built(dataset := load("photos"), Path("photos/built"))
    with pytest.raises(InputError, match="holds the source"):
        write_built(dataset, Path("Photos/built"), str(Path("photos/built").absolute()), force=True)


def test_what_file_managers_leave_behind_does_not_keep_a_dataset_from_being_rebuilt():
    write_built(dataset := load(save_image("photos/a.png").parent), Path("built"))
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "._manifest.json"):
        Path("built", name).write_bytes(APPLE_DOUBLE)
    write_built(dataset, Path("built"))


def test_what_systems_leave_on_a_drive_is_no_data():
    for name in ("cat/1.png", "dog/2.png", "$RECYCLE.BIN/3.png", "System Volume Information/4.png"):
        save_image(f"drive/{name}")
    assert load("drive").fields.classes == ["cat", "dog"]


def test_the_companions_that_macos_writes_are_no_data():
    for number in range(4):
        save_image(f"set/images/{number}.png", size=(40, 40))
        write("0 0.5 0.5 0.5 0.5", f"set/labels/{number}.txt")
    for name, content in {"train.txt": "0\n1\n2", "val.txt": "3", "obj.names": "cat"}.items():
        write(content, f"set/{name}")
    Path("arrays").mkdir()
    np.save("arrays/x.npy", np.eye(4, dtype=np.float32))
    np.save("arrays/y.npy", np.array(["a", "b", "a", "b"]))
    before = [sizes(load(source)) for source in ("set/labels", "arrays/x.npy")]
    for file in list(Path().rglob("*.*")):
        file.with_name(f"._{file.name}").write_bytes(APPLE_DOUBLE)
    assert [sizes(load(source)) for source in ("set/labels", "arrays/x.npy")] == before


def test_listed_pictures_may_lie_on_two_drives(monkeypatch):
    pictures = [Picture(r"C:\photos\train.png", "all"), Picture(r"D:\photos\test.png", "all")]
    with monkeypatch.context() as windows:
        windows.setattr(os, "path", ntpath)
        windows.setattr(os, "sep", "\\")
        split_lists._assign_by_path(pictures)
    assert [picture.split for picture in pictures] == ["train", "test"]


def test_the_code_page_of_the_system_has_its_head_start_under_any_name(monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "cp936")  # of Chinese Windows, which Python calls gbk
    Path("a.csv").write_bytes("name,kind\na,猫\nb,狗\n".encode("cp936"))
    assert runpy.run_path(text.__file__)["names_in"](Path("a.csv"))[1] == "a,猫"


def test_a_piped_path_in_a_legacy_code_page_is_only_a_missing_file(monkeypatch):
    monkeypatch.setattr(os, "fsdecode", lambda name: name.decode("utf-8", "surrogatepass"))  # as on Windows
    piped = io.BufferedReader(io.BytesIO("café.png\r\nb.png\r\n".encode("cp850")))
    assert [still.name for (still,) in files_of(["-"], piped)][1:] == ["b.png"]


def test_a_reader_that_leaves_is_known_by_the_error_of_windows(monkeypatch):
    class Left(io.StringIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(output, "discard", (discarded := []).append)
    monkeypatch.setattr(output, "_outlives_reader", False)
    monkeypatch.setattr(sys, "stdout", Left())
    monkeypatch.setattr(sys, "stderr", Left())
    with pytest.raises(BrokenPipeError):
        output.write_text("result")
    output.outlive_reader()
    output.write_text("result")
    output.note("note")
    assert discarded == [sys.stdout, sys.stderr]


def test_patterns_are_expanded_for_windows_and_brackets_are_part_of_a_name():
    for name in ("a1.png", "a[1].png"):
        Path(name).touch()
    assert expanded(["a[1].png", "*.png", "*.jpg", "size=[1]"]) == [
        "a[1].png",
        "a1.png",
        "a[1].png",
        "*.jpg",
        "size=[1]",
    ]


def test_two_stars_reach_all_levels_on_windows():
    Path("a/b").mkdir(parents=True)
    Path("a/b/c.png").touch()
    assert [*map(Path, expanded(["**/*.png"]))] == [Path("a/b/c.png")]


def test_the_threads_follow_the_affinity_of_windows(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: [3], raising=False)
    assert usable_cores() == 1


def test_messages_in_a_pipe_are_utf_8_as_results_are():
    env = {name: value for name, value in os.environ.items() if name != "PYTHONIOENCODING"}
    program = "import sys; sys.stderr.reconfigure(encoding='cp1252'); from eblcli.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "café"], capture_output=True, env=env)
    assert "café".encode() in result.stderr
