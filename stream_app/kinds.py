"""The library's estimators by name, for what must start without importing it, such as `--help`."""

from typing import TYPE_CHECKING, Literal

# The settings that name each estimator's `update` arguments, in order.
ARGUMENTS = {
    "density": ("x",),
    "regression": ("x", "y"),
    "quantile-regression": ("x", "y"),
    "varying-coefficient": ("u", "x", "y"),
    "nearest-neighbor": ("x", "y"),
}

if TYPE_CHECKING:
    from estimators.settings import Kind as Kind
else:
    Kind = Literal[*ARGUMENTS]
