"""Spark's properties, and the requests that Spark works out from them."""

import re
from typing import NamedTuple

from berth.model.quantity import Quantity, to_nanos
from berth.planning.manifests.reading import ManifestError

_MIB = 2**20
_LEAST_OVERHEAD_MIB = 384
_SIZE = re.compile(r"([0-9]{1,15})(b|[kmgtp]b?)?")


class _Property(NamedTuple):
    text: str
    field: str


class SparkConf:
    """`spec.sparkConf`, under the fields that the operator turns into properties."""

    def __init__(self, written: dict[str, str]) -> None:
        self._values = {k: _Property(v, f"spec.sparkConf.{k}") for k, v in written.items()}

    def set(self, key: str, value: object, field: str) -> None:
        if value is not None:
            self._values[key] = _Property(str(value), field)

    def text(self, key: str, default: str = "") -> str:
        return self._values[key].text.strip() if key in self._values else default

    def field(self, key: str) -> str:
        return self._values[key].field if key in self._values else "spec"

    def under(self, prefix: str) -> dict[str, str]:
        return {k.removeprefix(prefix): self.text(k) for k in self._values if k.startswith(prefix)}

    def is_on(self, key: str) -> bool:
        return self.text(key).lower() == "true"

    def count(self, key: str, default: int = 0) -> int:
        return int(self._matching(key, "[0-9]{1,18}", str(default), "a whole number")[0])

    def cpu(self, role: str) -> Quantity:
        key = f"spark.kubernetes.{role}.request.cores"
        if not self.text(key):
            return self.count(f"spark.{role}.cores", 1)
        try:
            to_nanos(self.text(key))
        except ValueError as error:
            raise ManifestError(self.field(key), str(error)) from error
        return self.text(key)

    def memory(self, role: str, language: str) -> str:
        """The heap, its overhead and, for an executor, what it holds beside the heap."""
        heap = self._mebibytes(f"spark.{role}.memory", "1g")
        factor = "0.4" if language in ("Python", "R") else "0.1"
        for key in ("spark.kubernetes.memoryOverheadFactor", f"spark.{role}.memoryOverheadFactor"):
            factor = self._matching(key, r"[0-9]{0,9}\.?[0-9]{1,20}", factor, "a number")[0]
        least = self._mebibytes(f"spark.{role}.minMemoryOverhead", f"{_LEAST_OVERHEAD_MIB}m")
        usual = max(int(heap * float(factor)), least)
        total = heap + self._mebibytes(f"spark.{role}.memoryOverhead", f"{usual}m")
        if role == "executor" and language == "Python":
            total += self._mebibytes("spark.executor.pyspark.memory", "0")
        if role == "executor" and self.is_on("spark.memory.offHeap.enabled"):
            total += self._mebibytes("spark.memory.offHeap.size", "0", bare_unit="b")
        return f"{total}Mi"

    def devices(self, role: str) -> dict[str, Quantity]:
        prefix, found = f"spark.{role}.resource.", dict[str, Quantity]()
        for key in self.under(prefix):
            name, _, part = key.rpartition(".")
            if part == "amount" and (amount := self.count(f"{prefix}{key}")):
                if not (vendor := self.text(f"{prefix}{name}.vendor")):
                    raise ManifestError(f"spec.sparkConf.{prefix}{name}.vendor", "missing")
                found[f"{vendor}/{name}"] = amount
        return found

    def _mebibytes(self, key: str, default: str, bare_unit: str = "m") -> int:
        size, unit = self._matching(key, _SIZE, default, "a JVM size, such as 512m or 4g").groups()
        return int(size) * (1 << 10 * "bkmgtp".index((unit or bare_unit)[0])) // _MIB

    def _matching(
        self, key: str, pattern: str | re.Pattern[str], default: str, what: str
    ) -> re.Match[str]:
        text = self.text(key, default)
        if match := re.fullmatch(pattern, text.lower()):
            return match
        raise ManifestError(self.field(key), f"{text[:40]!r} is not {what}")
