"""From a model's name to a GGUF file on this machine, downloaded once."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from moot.core._data import digest, encode
from moot.core._errors import InputError, ModelError, describe, unknown


class Repo(NamedTuple):
    name: str
    #: A file or a quantisation.
    choice: str = ""


DEFAULT = Repo("unsloth/Qwen3.5-2B-GGUF", "Qwen3.5-2B-Q4_K_M.gguf")
STAND_IN = Repo("ibm-granite/granite-4.0-350m")
USUAL_QUANTISATION = "Q4_K_M"

_REPO = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:[:/](.+))?", re.ASCII)
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_SAFETENSORS = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


class _Refused(InputError):
    """The hub was reached, but refused to serve the model."""


def locate(source: str) -> Path | Repo | None:
    """What a source names, without touching the network. None stands for the default."""
    if not source:
        return None
    path = Path(source).expanduser()
    if path.exists():
        return path.resolve()
    if (match := _REPO.fullmatch(source)) and not match[1].endswith(".gguf"):
        return Repo(match[1], match[2] or "")
    raise InputError(f"the local model {source!r} does not exist; give the path of a GGUF file, or a hub's OWNER/REPO")


def fetch(source: Path | Repo | None) -> Path:
    if source is None:
        return _default()
    if isinstance(source, Repo):
        return _downloaded(source) or _download(source)
    if source.is_file():
        return source
    files = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
    first = _choose(files, Repo(str(source)))[0]
    return source / first if first.endswith(".gguf") else _converted(source)


def _default() -> Path:
    try:
        return fetch(DEFAULT)
    except _Refused:
        why = "The hub refused"
    except ModelError:
        if not _downloaded(STAND_IN):
            raise
        why = "Could not download"
    print(f"{why} {DEFAULT.name}; using {STAND_IN.name}, which is only fit for trying things out.", file=sys.stderr)
    return fetch(STAND_IN)


def _download(repo: Repo) -> Path:
    from huggingface_hub import hf_hub_download, model_info

    with _hub_errors(repo):
        listed = model_info(repo.name, timeout=15)
    files = _choose([file.rfilename for file in listed.siblings or ()], repo)
    print(f"Downloading {repo.name}, once.", file=sys.stderr)  # the progress bar shows only on a terminal
    with _hub_errors(repo):
        paths = [Path(hf_hub_download(repo.name, file, revision=listed.sha)) for file in files]
    path = paths[0] if paths[0].suffix == ".gguf" else _converted(paths[0].parent)
    with _atomic(_receipt(repo)) as draft:
        draft.write_bytes(os.fsencode(path))
    return path


def _downloaded(repo: Repo) -> Path | None:
    """Return the path of a model that is already downloaded, or None.

    A receipt file is written once every file has arrived. If the receipt exists, the hub is not asked again.
    """
    receipt = _receipt(repo)
    if receipt.exists() and (path := Path(os.fsdecode(receipt.read_bytes()))).is_file():
        return path
    return None


def _choose(files: list[str], repo: Repo) -> list[str]:
    """The files of one model: a GGUF file, all the parts of a split one, or what can be converted."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file:  # an mmproj file is a vision encoder, not a model
            models.setdefault(_PART.sub("", file), []).append(file)
    if not models:
        if repo.choice or not set(_SAFETENSORS) <= set(files):
            raise InputError(f"{repo.name} holds no GGUF file; such models usually have a name that ends in -GGUF")
        return [*_SAFETENSORS, *{"chat_template.jinja"}.intersection(files)]
    if len(models) == 1 and not repo.choice:
        return models.popitem()[1]
    wanted = repo.choice or USUAL_QUANTISATION
    ending = re.compile(rf"(^|[-./]){re.escape(_PART.sub('', wanted).removesuffix('.gguf'))}\.gguf$", re.IGNORECASE)
    if not (found := list(filter(ending.search, models))):
        raise InputError(f"{repo.name}: {unknown('file or quantisation', wanted, models)}")
    return models[min(found, key=len)]


def _converted(folder: Path) -> Path:
    from moot.models._local.convert import convert

    versions = [(folder / file).stat().st_mtime_ns for file in _SAFETENSORS]
    target = _cache() / f"{digest(encode((str(folder), versions)))}.gguf"
    if not target.exists():
        with _atomic(target) as draft:
            convert(folder, draft)
    return target


@contextmanager
def _hub_errors(repo: Repo) -> Iterator[None]:
    try:
        yield
    # The hub's client raises its HTTP library's errors, and that library differs between versions.
    except Exception as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if status in (401, 403, 404):
            raise _Refused(
                f"the hub refused {repo.name} (HTTP {status}); check the name, and set HF_TOKEN if the model is gated"
            ) from error
        raise ModelError(
            f"could not download {repo.name} ({describe(error).splitlines()[0]}); check the connection, "
            "set HF_ENDPOINT to a mirror, or use local:PATH"
        ) from error


@contextmanager
def _atomic(target: Path) -> Iterator[Path]:
    with TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        draft.replace(target)


def _receipt(repo: Repo) -> Path:
    return _cache() / f"{digest(encode(repo))}.path"


def _cache() -> Path:
    from huggingface_hub import cached_assets_path

    return cached_assets_path("moot")
