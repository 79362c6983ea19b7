"""The `ebl` command, and the one place where failures become messages and exit statuses."""

import errno
import io
import logging
import os
import sys
from typing import cast

import click

from eblcli import __version__, progress
from eblcli.display.meter import meter
from eblcli.display.output import NoteHandler, note
from eblcli.errors import EblError, Interrupted

from .check import check
from .dataset import dataset, generate
from .detect import detect
from .eval import evaluate
from .import_ import import_eblearn
from .new import new
from .predict import predict
from .sample import sample
from .train import train

BAD_PATH = {errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.EEXIST, errno.EROFS}


@click.group(
    commands=[train, evaluate, predict, detect, sample, check, new, dataset, import_eblearn],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="ebl")
def ebl() -> None:
    """Energy-based learning from one YAML file.

    \b
    Example:
      ebl train shapes
      ebl eval runs/shapes
    """


ebl.add_command(generate, "generate-dataset")


def main() -> None:
    # The kernels have threads of their own. A pool for NumPy's small products would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for names beyond its encoding
    progress.meter = meter
    log = logging.getLogger("eblcli")
    log.setLevel(logging.INFO)
    log.addHandler(NoteHandler())
    sys.exit(_run())


def _run() -> int:
    try:
        return ebl.main(prog_name="ebl", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except click.Abort:
        return Interrupted.exit_status
    except EblError as error:
        note(str(error) if isinstance(error, Interrupted) else f"Error: {error}")
        return error.exit_status
    except OSError as error:
        note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}.")
        return 2 if error.errno in BAD_PATH else 1
    except MemoryError:
        note("Error: out of memory. Use a smaller net or input, or fewer --threads.")
        return 1
