"""What the driver said of each GPU in the course of a run."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .._sizes import format_bytes, plural


@dataclass
class Health:
    """None stands for a query that the card does not answer."""

    name: str = ""
    peak_memory_bytes: int | None = None
    peak_temperature_c: int | None = None
    throttled_by: list[str] = field(default_factory=list)
    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None

    def joined(self, other: "Health") -> "Health":
        """Of two stretches of one card's time."""
        return Health(
            self.name or other.name,
            _of_known(max, self.peak_memory_bytes, other.peak_memory_bytes),
            _of_known(max, self.peak_temperature_c, other.peak_temperature_c),
            sorted({*self.throttled_by, *other.throttled_by}),
            _of_known(sum, self.ecc_corrected, other.ecc_corrected),
            _of_known(sum, self.ecc_uncorrected, other.ecc_uncorrected),
        )


def _of_known(fold: Any, *values: int | None) -> int | None:
    known = [value for value in values if value is not None]
    return fold(known) if known else None


def join_health(cards: dict[str, Health], more: dict[str, Health]) -> None:
    for uuid, health in more.items():
        cards[uuid] = cards.get(uuid, Health()).joined(health)


def health_lines(cards: dict[str, Health]) -> Iterator[str]:
    for uuid, card in cards.items():
        parts = []
        if card.peak_memory_bytes is not None:
            parts.append(f"peak memory {format_bytes(card.peak_memory_bytes)}")
        if card.peak_temperature_c is not None:
            parts.append(f"peak temperature {card.peak_temperature_c} C")
        if card.throttled_by:
            parts.append(f"throttled by {' and '.join(card.throttled_by)}")
        if card.ecc_corrected is not None:
            parts.append(plural(card.ecc_corrected, "corrected ECC error"))
        if card.ecc_uncorrected:
            errors = plural(card.ecc_uncorrected, "UNCORRECTED ECC error")
            parts.append(f"{errors}, so suspect the card")
        if parts:
            yield f"{card.name} ({uuid[:12]}): {', '.join(parts)}"
