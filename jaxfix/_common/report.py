"""The error for a fault, as text with places for what only a run can know."""

from typing import NamedTuple

_UNDER_VMAP = (
    " Under vmap, lax.cond runs both branches and lax.while_loop runs on after a row has ended, "
    "so unused rows are checked too. If this is one, give that branch valid input with jnp.where, "
    "or pass check=False where the function takes it."
)


class Report(NamedTuple):
    """`causes` has a text for each fault code, which follows the name of a row."""

    op: str
    causes: tuple[tuple[int, str], ...]
    cure: str
    noun: str = "row"
    last_axis: str = ""  # What the faults' last axis counts, if it is no axis of rows.
    is_mapped: bool = False
    kind: type[Exception] = ValueError  # Of an eager call's error.

    def frame(self, rank: int, *, in_shard: bool = False) -> str:
        """With {0} for the cause, and then a field for each axis of the faults.

        `in_shard` adds two: the shard, and the index within it along the first axis.
        """
        fields = [f"{{{axis + 1}}}" for axis in range(rank)]
        within = f", at {self.last_axis} {fields.pop()}," if self.last_axis else ""
        text = f"{self.op}: {self._name(fields)}{within} {{0}}."
        if in_shard:
            own = [f"{{{rank + 2}}}", *fields[1:]]
            text += f" It is {self._name(own)} of shard {{{rank + 1}}}."
        return f"{text} {self.cure}{_UNDER_VMAP * self.is_mapped}"

    def lines(self, frame: str) -> str:
        """As bindings/check.h reads them."""
        causes = dict(self.causes)
        return "\n".join([frame, *(causes.get(code, "") for code in range(1, max(causes) + 1))])

    def error(self, frame: str, code: int, *index: int) -> Exception:
        return self.kind(frame.format(dict(self.causes)[code], *index))

    def _name(self, index: list[str]) -> str:
        if not index:
            return f"the {self.noun}"
        return f"{self.noun} {index[0] if len(index) == 1 else '(' + ', '.join(index) + ')'}"
