"""Starts jetgov's hook, then hands over to the sitecustomize that this one hides.

Every Python below `jetgov run` loads this file, so it has to parse on Python 2 as well.
"""

import os
import sys

if sys.version_info >= (3, 8):  # noqa: UP036
    try:
        from jetgov import _boot

        _boot.install()
    except Exception:
        pass

_folder = os.path.dirname(os.path.abspath(__file__))
_places = [place for place, entry in enumerate(sys.path) if os.path.abspath(entry) == _folder]
if _places:
    # Python 2 wipes a module's globals once nothing refers to it.
    _this = sys.modules.pop(__name__)
    _entries = [sys.path.pop(place) for place in reversed(_places)]
    try:
        # Where there is no other, `site` ignores the ImportError, as it would without this file.
        __import__("sitecustomize")
    finally:
        for _place in _places:
            sys.path.insert(_place, _entries.pop())
