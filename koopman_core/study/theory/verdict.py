"""One numerical check of a printed statement, and its verdict."""

from dataclasses import dataclass
from math import isclose
from typing import Literal

HOLDS, FAILS = "holds as printed", "does not hold as printed"
CONFIRMED, INCONCLUSIVE = "remark confirmed", "inconclusive"


@dataclass(frozen=True)
class Check:
    """The paper says that `quantity` stands in `relation` to `printed`; None where it gives no value.

    `computed` and `derived` are the same quantity by two independent routes, which must agree to
    `tolerance` before any verdict is given.
    """

    statement: str
    quantity: str
    printed: float | None
    computed: float
    derived: float
    relation: Literal["=", "<=", ">="] = "="
    tolerance: float = 1e-8

    @property
    def verdict(self) -> str:
        if not self._matches(self.derived):
            return INCONCLUSIVE
        if self.printed is None:
            return CONFIRMED
        inside = {"=": False, "<=": self.computed < self.printed, ">=": self.computed > self.printed}
        return HOLDS if inside[self.relation] or self._matches(self.printed) else FAILS

    def _matches(self, value: float) -> bool:
        return isclose(self.computed, value, rel_tol=self.tolerance, abs_tol=1e-10)
