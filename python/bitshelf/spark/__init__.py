"""Logs that outgrow one machine, as ordinary databases that each hold some of the users.

Spark does all the scheduling, shuffling and retrying. The manual is docs/spark.md.
"""

from ._build import build
from ._shards import Shards, open

__all__ = ["Shards", "build", "open"]
