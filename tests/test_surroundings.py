"""Launchers, quotas, settings of Numba's, a shared or damaged kernel cache, and spreadsheets."""

import csv
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import ebl, write

from eblcli.display import output
from eblcli.engine import resources
from eblcli.errors import InputError

LINEAR = "data: {generate: {linear: {train: 50}}}\nlayers: [full]\ntrain: {epochs: 1}"
GIGABYTE = 10**9


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"])
def test_only_shared_work_needs_the_launchers_mpi(variable, monkeypatch):
    monkeypatch.setenv(variable, "4")
    monkeypatch.setenv("SLURM_PROCID", "2")
    assert "version" in ebl("--version").stdout
    assert "Usage" in ebl("train", "--help").stdout
    assert ebl("check", write(LINEAR)).records[-1]["gradients_agree"]


def test_the_shell_of_an_interactive_slurm_job_trains_alone(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    monkeypatch.setenv("SLURM_PTY_PORT", "45418")
    assert len(ebl("train", write(LINEAR)).records) == 1


def mock_cgroups(monkeypatch, membership, mounts, files):
    write(membership, "proc/cgroup")
    lines = (f"1 0 0:1 {root} {Path(place).resolve()} rw shared:9 - {kind}" for root, place, kind in mounts)
    write("\n".join(lines), "proc/mountinfo")
    for name, text in files.items():
        write(f"{text}\n", name)
    monkeypatch.setattr(resources, "PROC", Path("proc"))
    monkeypatch.setattr(resources, "cpuset", lambda: set(range(64)))


VERSION_1 = [("/docker/x", "cpu", "cgroup cgroup rw,cpu,cpuacct"), ("/", "memory", "cgroup cgroup rw,memory")]
VERSION_2 = [("/", "all", "cgroup2 cgroup2 rw")]
CGROUPS = {
    "a parent's limits": (
        "0::/job/step",
        VERSION_2,
        {"all/job/step/cpu.max": "max 100000", "all/job/cpu.max": "350000 100000"}
        | {"all/job/step/memory.max": "max", "all/job/memory.max": 4 * GIGABYTE},
    ),
    "a container": ("0::/", VERSION_2, {"all/cpu.max": "150000 50000", "all/memory.max": 4 * GIGABYTE}),
    "version 1": (
        "4:memory:/job\n2:cpu,cpuacct:/docker/x\n0::/",
        VERSION_1,
        {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}
        | {"memory/memory.limit_in_bytes": 9223372036854771712, "memory/job/memory.limit_in_bytes": 4 * GIGABYTE},
    ),
}


@pytest.mark.parametrize("name", CGROUPS)
def test_cgroup_quotas(name, monkeypatch):
    mock_cgroups(monkeypatch, *CGROUPS[name])
    assert resources.usable_cores() == 3
    assert resources.usable_cores([set(range(64))] * 4) == 1
    resources.require_memory(GIGABYTE)
    for needed, processes in [(4 * GIGABYTE, 1), (GIGABYTE, 4)]:
        with pytest.raises(InputError, match="memory"):
            resources.require_memory(needed, processes)


def test_ranks_share_the_cores_that_they_have_in_common(monkeypatch):
    mock_cgroups(monkeypatch, "1:cpu:/", VERSION_1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000})
    own, other = set(range(6)), set(range(6, 12))
    monkeypatch.setattr(resources, "cpuset", lambda: own)
    assert resources.usable_cores() == resources.usable_cores([own, other]) == 6
    assert resources.usable_cores([own, own, own, other]) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")
@pytest.mark.parametrize("command", ["check", "train"])
def test_a_net_that_outgrows_ulimit_is_refused(command):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4 * GIGABYTE, 4 * GIGABYTE))

    net = write("data: {generate: {shapes: {size: 16, train: 20, test: 4}}}\nlayers: [{full: 1000000}, full]")
    assert "memory" in ebl(command, net, status=2, preexec_fn=limit).stderr
    assert not Path("runs").exists()


def test_the_kernel_cache_heals_and_keeps_processors_apart(tmp_path):
    def train(**settings):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_DISABLE_JIT": "1"} | settings
        return "Compiling" in ebl("train", write(LINEAR), "--threads", 1, env=environment).stderr

    assert train()
    (folder,) = Path("cache").iterdir()
    files = sorted(folder.glob("*.nbc"), key=lambda path: path.stat().st_size)
    empty, short, flipped, swapped = files[:4]
    empty.write_bytes(b"")
    os.truncate(short, short.stat().st_size // 2)
    content = bytearray(flipped.read_bytes())
    content[len(content) // 3] ^= 1
    flipped.write_bytes(content)
    shutil.copy(files[-1], swapped)
    assert train()
    assert not train()
    assert len({path.read_bytes() for path in Path("runs").glob("*/last.safetensors")}) == 1
    assert train(NUMBA_CPU_NAME="generic")
    assert len(list(Path("cache").iterdir())) == 2


@given(st.lists(st.text('=+-@;,\t\n\r" a1', max_size=6), min_size=1, max_size=3))
@example(["a;=1+1", 'b;"=2', "c\t@d", "e\n+f"])
def test_no_cell_becomes_a_formula_however_the_line_is_split(capsys, cells):
    output.write_csv(cells)
    lines = capsys.readouterr().out.splitlines(keepends=True)
    for separator in ",;\t":
        for cell in (cell for row in csv.reader(lines, delimiter=separator) for cell in row):
            first = cell.strip().split(",")[0].rstrip('"')  # what follows a comma is the next of our cells
            assert not first.startswith(("=", "@")) and not (first.startswith(("+", "-")) and "a" in first[:2])


def test_harmless_cells_are_left_alone(capsys):
    output.write_csv(["a;b", "-", "-1.5", "x;-2;-", -3])
    assert capsys.readouterr().out == "a;b,-,-1.5,x;-2;-,-3\n"
