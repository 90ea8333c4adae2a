"""Stand-ins for the scripts that count and sum spending. The fake holds nothing that an earlier release counted."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from shunter.store.spending import DAY_SECONDS, Amounts
from shunter.testing.memory.keys import Hash, Keys


def break_down(keys: Keys, job: Hash, additions: Mapping[str, Amounts]) -> None:
    """As in `lua/lib/spending.lua`."""
    for key in keys.period_keys(job, "breakdown", DAY_SECONDS):
        for field, amounts in additions.items():
            totals = json.loads(keys.hashes[key].get(field, "{}"))
            _add(totals, amounts)
            keys.hashes[key][field] = json.dumps(totals)


class SpendingScripts:
    """Reading the counters of each day."""

    _keys: Keys

    def usage_days(self, prefix: str, since_day: int) -> list[Any]:
        family = f"{prefix}usage:"
        days = [
            (int(key.removeprefix(family)), len(fields))
            for key, fields in self._keys.hashes.items()
            if key.startswith(family)
        ]
        return [int(self._keys.now() // DAY_SECONDS), *sorted(each for each in days if each[0] >= since_day)]

    def sum_usage(self, prefix: str, dimensions: str, measures: str, days: str) -> list[str]:
        names = [name for name in dimensions.split(",") if name]
        read = self._tagged if "tag" in names else self._broken_down
        sums: dict[str, Amounts] = defaultdict(dict)
        for day in days.split(","):
            for place, amounts in read(prefix, day):
                _add(sums["|".join({"day": day, **place}[name] for name in names)], amounts)
        return [
            json.dumps([group, *(total.get(measure, False) for measure in measures.split(","))])
            for group, total in sums.items()
        ]

    def _tagged(self, prefix: str, day: str) -> Iterator[tuple[Hash, Amounts]]:
        for field, amount in self._keys.hashes[f"{prefix}usage:{day}"].items():
            measure, backend, tag = field.split("|", 2)
            if tag:
                yield {"backend": backend, "tag": tag}, {measure: float(amount)}

    def _broken_down(self, prefix: str, day: str) -> Iterator[tuple[Hash, Amounts]]:
        for field, amounts in self._keys.hashes[f"{prefix}breakdown:{day}"].items():
            backend, role, tenant, repo = field.split("|", 3)
            yield {"backend": backend, "role": role, "tenant": tenant, "repo": repo}, json.loads(amounts)


def _add(totals: Amounts, amounts: Amounts) -> None:
    for measure, amount in amounts.items():
        totals[measure] = totals.get(measure, 0) + amount
