"""Where the pieces of Ashlar files lie, for tasks that should run beside them."""

from ashlar.split import Error, Split, splits

__all__ = ["Error", "Split", "splits"]
