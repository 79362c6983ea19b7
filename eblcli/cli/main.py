"""The `ebl` command, and the one place where failures become messages and exit statuses."""

import _thread
import errno
import glob
import io
import logging
import os
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import cast

import click

from eblcli import __version__, progress
from eblcli.display.meter import meter
from eblcli.display.output import NoteHandler, discard, flush_results, note, outlive_reader
from eblcli.engine.ranks import joined, launched_rank
from eblcli.errors import EblError, Interrupted
from eblcli.files import FULL_DISK

from .check import check
from .dataset import dataset, generate
from .detect import detect
from .eval import evaluate
from .export import export
from .import_ import import_model
from .new import new
from .options import SHARED_BY_RANKS
from .predict import predict
from .sample import sample
from .schema import schema
from .show import show
from .sweep import sweep
from .train import train

WRITERS = ("train", "sweep", "dataset", "generate-dataset", "import", "sample")  # what they print is a by-product
LEADER_SECONDS = 3  # in which rank 0 may report a failure that all ranks met
BAD_PATH = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EROFS}


@click.group(
    commands=[
        train,
        evaluate,
        predict,
        detect,
        sample,
        show,
        check,
        sweep,
        new,
        dataset,
        import_model,
        export,
        schema,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="ebl")
@click.pass_context
def ebl(context: click.Context) -> None:
    """Energy-based learning from one YAML file.

    \b
    Example:
      ebl train shapes
      ebl eval runs/shapes
    """
    if launched_rank() and context.invoked_subcommand not in SHARED_BY_RANKS:
        context.exit()
    if context.invoked_subcommand in WRITERS:
        outlive_reader()


ebl.add_command(generate, "generate-dataset")


def main() -> None:
    # The kernels have threads of their own. A pool for NumPy's small products would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Windows gives a pipe a legacy code page, which would lose the names in a CSV file. A terminal knows its own.
    for stream in (sys.stdout, sys.stderr):
        is_settled = stream.isatty() or "PYTHONIOENCODING" in os.environ
        cast(io.TextIOWrapper, stream).reconfigure(encoding=None if is_settled else "utf-8", errors="backslashreplace")
    progress.meter, sys.unraisablehook = meter, _repeat_lost_interrupt
    log = logging.getLogger("eblcli")
    log.setLevel(logging.INFO)
    log.addHandler(NoteHandler())
    sys.exit(_run())


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that arrives in a destructor, or in a callback from the compiler."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.02, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def expanded(arguments: list[str]) -> list[str]:
    """Does for `~` and `*.jpg` what the shells of Windows do not. Click would also turn a[1].jpg into a1.jpg."""
    paths = map(os.path.expanduser, arguments)
    return [name for path in paths for name in sorted(glob.glob(path.replace("[", "[[]"), recursive=True)) or [path]]  # noqa: PTH207


def _run() -> int:
    rank = launched_rank()
    try:
        with ExitStack() as silence:
            if rank:
                nowhere = silence.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
                silence.enter_context(redirect_stdout(nowhere))
                silence.enter_context(redirect_stderr(nowhere))
            arguments = expanded(sys.argv[1:]) if sys.platform == "win32" else sys.argv[1:]
            status = ebl.main(arguments, "ebl", standalone_mode=False) or 0
        flush_results()
    except Exception as error:
        if rank:
            time.sleep(LEADER_SECONDS)
            note(f"Rank {rank} failed.")
        status = _report(error)
        try:
            sys.stdout.flush()
        except OSError:  # Python would report it once more, as it exits
            discard(sys.stdout)
        joined().abort(status)
    return status


def _report(error: Exception) -> int:
    if isinstance(error, click.ClickException):
        error.show()
        return error.exit_code
    if isinstance(error, click.Abort):
        return Interrupted.exit_status
    if isinstance(error, EblError):
        note(str(error) if isinstance(error, Interrupted) else f"Error: {error}")
        return error.exit_status
    if isinstance(error, BrokenPipeError):  # the reader has all that it wants
        return 1
    if isinstance(error, OSError) and error.errno in FULL_DISK and not error.filename:  # all other files have names
        note(f"Error: a temporary file in {tempfile.gettempdir()}: {error.strerror}. Make room, or set TMPDIR.")
        return 1
    if isinstance(error, OSError):
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        return 2 if error.errno in BAD_PATH else 1
    if isinstance(error, MemoryError):
        note("Error: out of memory. Use a smaller net or input, or fewer --threads.")
    else:
        traceback.print_exception(error)
    return 1
