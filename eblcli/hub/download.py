"""Brings a model's files from the Hugging Face hub into its cache."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from eblcli.errors import InputError

CONFIG, WEIGHTS, CARD, PREPROCESSOR = "config.json", "model.safetensors", "README.md", "preprocessor_config.json"
PATIENCE = 3  # seconds to wait for the hub, if the work can go on without it

log = logging.getLogger(__name__)


def folder_of(model: str, needed: Sequence[str], wanted: Sequence[str] = ()) -> Path:
    """Returns the cache's folder for NAME or NAME@REVISION, which is named after its commit.

    It has the `needed` files, and those `wanted` ones that can be had. Cached files are used without asking the hub.
    """
    from huggingface_hub import constants, errors, try_to_load_from_cache

    name, _, revision = model.partition("@")
    try:
        cached = {file: try_to_load_from_cache(name, file, revision=revision or None) for file in (*needed, *wanted)}
    except errors.HFValidationError:
        raise InputError(f"there is no folder '{model}', and no model on the hub can have that name.") from None
    folder = next((Path(path).parent for path in cached.values() if isinstance(path, str)), None)
    revision = folder.name if folder else revision  # all files must be of one commit
    for file in needed:
        if not isinstance(cached[file], str):
            folder = _download(name, file, revision, constants.HF_HUB_ETAG_TIMEOUT).parent
            revision = folder.name
    for file in (file for file in wanted if cached[file] is None):  # the cache also knows that a file does not exist
        with suppress(InputError):
            _download(name, file, revision, PATIENCE)
    assert folder
    return folder


def is_cached(name: str) -> bool:
    """Says whether the model's weights are in the cache, without asking the hub."""
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, WEIGHTS), str)


def _download(name: str, file: str, revision: str, timeout: float) -> Path:
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url

    try:
        # A download without a network retries for half a minute, and this question fails at once.
        with suppress(errors.EntryNotFoundError):  # the download fails likewise, and notes that in the cache
            size = get_hf_file_metadata(hf_hub_url(name, file, revision=revision or None), timeout=timeout).size
            if file == WEIGHTS:
                log.info(f"Downloading {name}, {(size or 0) / 1e6:,.0f} MB. It is kept for the next time.")
        return Path(hf_hub_download(name, file, revision=revision or None))
    except errors.GatedRepoError:
        raise InputError(f"{name} is gated. Accept its terms on the hub, and set HF_TOKEN.") from None
    except errors.RepositoryNotFoundError:
        example = f"timm/{name}" if "/" not in name and "." in name else "timm/resnet18.a1_in1k"
        raise InputError(
            f"there is no model's folder '{name}', and the hub shows no such model. Names are written as {example}."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{name} has no revision '{revision}'.") from None
    except errors.LocalEntryNotFoundError as error:
        raise _out_of_reach(name, error) from None
    except errors.EntryNotFoundError:
        note = " Only that file is read, since weights in a pickle could run code." if file == WEIGHTS else ""
        raise InputError(f"the hub has no {file} for {name}.{note}") from None
    except Exception as error:  # each version of the client has another HTTP library, with errors of its own
        raise _out_of_reach(name, error) from None


def _out_of_reach(name: str, error: Exception) -> InputError:
    reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return InputError(
        f"{name} is not in the cache, and could not be downloaded from the Hugging Face hub ({reason}). "
        f"Copy its {CONFIG} and {WEIGHTS} into a folder, and give that folder in place of the name. "
        "Or use the net `photos`, which needs no download: ebl new photos --data PATH."
    )
