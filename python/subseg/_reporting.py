"""Where the native module's warnings and progress go."""

import inspect
import logging
import warnings

# A warning is attributed to the first caller outside these packages.
_PASSED_THROUGH = ("subseg", "sklearn", "pyspark")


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
