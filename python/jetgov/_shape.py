"""Turns the shapes of forward passes into one steady batch size and length."""

from __future__ import annotations

SETTLING_STEPS = 4
# Length-grouped sampling runs from long to short over 50 batches; a window averages that out.
WINDOW_STEPS = 50
DRIFT_WINDOWS = 2
DRIFT_RATIO = 1.25


class TypicalShape:
    """The first pass's shape, then that of the first steps, then changed only by lasting drift."""

    def __init__(self) -> None:
        self.features: dict[str, int] = {}
        self._steps_left = SETTLING_STEPS
        self._settled = False
        self._drifting_windows = 0
        self._most_rows = self._text_rows = self._tokens = 0

    def add_pass(self, rows: int, length: int) -> bool:
        """Returns whether `features` changed."""
        if rows > self._most_rows:
            self._most_rows = rows
        if length:
            self._text_rows += rows
            self._tokens += rows * length
        return not self.features and self._adopt(self._window())

    def end_step(self) -> bool:
        """Returns whether `features` changed."""
        self._steps_left -= 1
        if self._steps_left > 0 or not self._most_rows:
            return False
        window = self._window()
        self._steps_left = WINDOW_STEPS
        self._most_rows = self._text_rows = self._tokens = 0
        if self._settled:
            self._drifting_windows = self._drifting_windows + 1 if self._is_far(window) else 0
            if self._drifting_windows < DRIFT_WINDOWS:
                return False
        self._settled = True
        self._drifting_windows = 0
        return self._adopt(window)

    def _window(self) -> dict[str, int]:
        # The most rows, because an epoch's last batch is short.
        window = {"batch_size": self._most_rows}
        if self._tokens:
            window["seq_len"] = round(self._tokens / self._text_rows)
        return window

    def _is_far(self, window: dict[str, int]) -> bool:
        return window.keys() != self.features.keys() or any(
            not 1 / DRIFT_RATIO <= value / self.features[name] <= DRIFT_RATIO
            for name, value in window.items()
        )

    def _adopt(self, window: dict[str, int]) -> bool:
        changed = window != self.features
        self.features = window
        return changed
