"""Where the native module's warnings and progress go."""

import inspect
import logging
import sys
import time
import warnings

# A warning is attributed to the first caller outside these packages.
_PASSED_THROUGH = ("subseg", "sklearn", "pyspark")

# Seconds before a call shows its progress, and between two changes of the line.
_QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.25


class SubsegWarning(UserWarning):
    """A doubt about a result that was still made. `code` is a stable name, such as `no_structure`."""

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


def warn(code: str, message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _PASSED_THROUGH:
        frame, level = frame.f_back, level + 1
    warnings.warn(SubsegWarning(f"{code}: {message}", code), stacklevel=level)


def log(line: str) -> None:
    logging.getLogger("subseg").info("%s", line)


class ProgressLine:
    """One line of standard error for a long call's stage, in a notebook or on a terminal."""

    def __init__(self) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._started = time.monotonic()
        self._due = self._started + _QUIET_SECONDS if is_watched else float("inf")
        self._width = 0

    def show(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if now >= self._due:
            self._due = now + _REDRAW_SECONDS
            share = f" {done / total:.0%}" if total else ""
            self._draw(f"subseg: {stage}{share}, {now - self._started:.0f} s")

    def clear(self) -> None:
        if self._width:
            self._draw("", end="\r")

    def _draw(self, text: str, end: str = "") -> None:
        self._width = max(self._width, len(text))
        print(f"\r{text:{self._width}}", end=end, file=sys.stderr, flush=True)
