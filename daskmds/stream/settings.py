"""The monitor's options, as a store keeps them."""

from typing import NamedTuple


class Settings(NamedTuple):
    reference: int | str
    refresh: int | None
    components: int
    clusters: int | None
    max_items: int
    block: int | str | None
    alpha: float
    min_effect: float
    seed: int
    cycle: int | str | None
    min_count: int | None
