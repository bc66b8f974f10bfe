"""Ends the job before it saves over earlier work. Loaded only where JETGOV_KEEP_BEFORE is set.

`collect --end-job`, a workload list and `doctor --self-test` cut a training short, so what that
training saves must replace nothing. An audit hook sees what Python does to files, and the
savers that write from C++ or Rust are wrapped.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
import signal
import sys
import time
from typing import Any, Callable, NoReturn

from ._guard import harmless
from ._link import Link
from ._saved import EarlierWork

# How long `collect` gets to end the job itself.
PATIENCE_S = 3.0
EXIT_STATUS = 1


def _start_of_sweep_s() -> float:
    try:
        return float(os.environ["JETGOV_KEEP_BEFORE"])
    except (KeyError, ValueError):
        return time.time()


_earlier = EarlierWork(_start_of_sweep_s())


@functools.lru_cache(maxsize=None)
def guard_python() -> None:
    sys.addaudithook(_audit)


def guard_torch() -> None:
    guard_python()
    native = sys.modules["torch"]._C
    # Behind torch.save, torch.export.save and torch.package.
    _wrap(native, "PyTorchFileWriter.__init__", lambda _, target, *_a, **_k: _saving(target))
    for name in ("ScriptModule.save", "ScriptModule._save_for_mobile", "ScriptFunction.save"):
        _wrap(native, name, _saving_second)


def guard_safetensors() -> None:
    guard_python()
    # Those of its submodules that are loaded already hold the function under their own name.
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "safetensors" and hasattr(module, "serialize_file"):
            _wrap(module, "serialize_file", _saving_second)


def guard_h5py() -> None:
    def opening(_file: Any, name: Any, mode: str = "r", *_a: Any, **_k: Any) -> None:
        if mode == "w":
            _saving(name)

    guard_python()
    _wrap(sys.modules["h5py"], "File.__init__", opening)


@harmless
def _wrap(owner: Any, dotted_name: str, check: Callable[..., None]) -> None:
    """Unlike a Tap, it needs no PyTorch, and holds while anything is being compiled too."""
    *parents, name = dotted_name.split(".")
    owner = functools.reduce(getattr, parents, owner)
    original, check = getattr(owner, name), harmless(check)

    @functools.wraps(original)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, checked)


def _saving_second(_first: Any = None, filename: Any = None, *_a: Any, **_k: Any) -> None:
    _saving(filename)


def _saving(target: Any) -> None:
    if isinstance(target, (str, bytes, os.PathLike)):
        _keep(_followed(target), is_save=True)
        return
    # A file that was opened with "r+b" is still whole.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        descriptor = target.fileno()
        if not fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
            _keep(_followed(descriptor), is_save=True)


def _opening(path: Any, _mode: Any, flags: int) -> None:
    # Data sets are often mapped for reading and writing, and only read.
    writes = flags & (os.O_TRUNC | os.O_WRONLY)
    spares = flags & os.O_EXCL or (flags & os.O_APPEND and not flags & os.O_TRUNC)
    if writes and not spares and not isinstance(path, int) and os.path.isfile(path):
        _keep(_followed(path))


def _renaming(source: Any, target: Any, source_folder: Any, target_folder: Any) -> None:
    _keep(_named(target, target_folder))
    # A save that first moves the old file aside replaces it just the same.
    _keep(_named(source, source_folder))


def _removing(path: Any, folder: Any = None) -> None:
    _keep(_named(path, folder))


def _redating(path: Any, _times: Any, _ns: Any, folder: Any) -> None:
    with contextlib.suppress(OSError):
        _earlier.note_redating(_followed(path) if isinstance(path, int) else _named(path, folder))


_CHECKS: dict[str, Callable[..., None]] = {
    "open": harmless(_opening),
    "os.truncate": harmless(lambda path, _length: _keep(_followed(path))),
    "os.rename": harmless(_renaming),
    "os.remove": harmless(_removing),
    # As a whole, or the text files of a checkpoint could go before its weights were met.
    "shutil.rmtree": harmless(_removing),
    "os.utime": harmless(_redating),
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    # This runs for every audited call in the process, even `id`.
    if event in _CHECKS:
        _CHECKS[event](*args)


def _followed(path: Any) -> str:
    """The file that a write to a path or a descriptor reaches."""
    return os.path.realpath(f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path))


def _named(path: Any, folder: int | None) -> str:
    """The entry that a rename or a removal reaches, which may be a link."""
    base = "" if folder is None or folder < 0 else _followed(folder)
    parent, name = os.path.split(os.path.join(base, os.fsdecode(path)))
    return os.path.normpath(os.path.join(os.path.realpath(parent), name))


def _keep(path: str, is_save: bool = False) -> None:
    found = _earlier.find(path, is_save)
    if found is not None:
        _end_job(found)


def _end_job(path: str) -> NoReturn:
    # Not by an exception, which the script could catch, or answer with a last save.
    try:
        _restore_sigterm()
        # An undecodable name holds lone surrogates, which strict JSON readers refuse.
        event = {"event": "overwrite", "path": path.encode(errors="replace").decode()}
        line = json.dumps(event, separators=(",", ":"), ensure_ascii=False).encode() + b"\n"
        # It stays open, so that `collect` can tell which process is asking.
        link = Link()
        if link.send(line):
            time.sleep(PATIENCE_S)
    finally:
        with contextlib.suppress(OSError):
            message = (
                f"jetgov: ended the job before it could replace or delete {path}; "
                "have it save somewhere else, or move that file\n"
            )
            os.write(2, os.fsencode(message))
        os._exit(EXIT_STATUS)


@harmless
def _restore_sigterm() -> None:
    """The script's own handler might save."""
    try:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except ValueError:
        # Python allows that only in the main thread, and checkpoints are often saved in another.
        import ctypes

        ctypes.CDLL(None).signal(int(signal.SIGTERM), None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
