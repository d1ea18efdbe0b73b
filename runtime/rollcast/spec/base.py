"""The base class and the field types that every part of the job model uses."""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from rollcast.spec.described import DescribedModel

INT32_MAX = 2**31 - 1
MAX_TEXT = 32 * 1024
# Far above any useful value, and far below what float32 holds.
LARGEST = 10**9


class Model(DescribedModel):
    """A part of a job. It is as strict as the API server: "4" is not a number, and an unknown field is a mistake."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    def document(self, *, defaults: bool = True) -> dict[str, Any]:
        """Returns this part as a job file spells it. `defaults=False` leaves out the fields at their defaults."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude_defaults=not defaults)


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not contain a NUL character")
    return text


Text = Annotated[str, Field(max_length=MAX_TEXT), AfterValidator(_without_nul)]
ImportPath = Annotated[str, Field(pattern=r"^[A-Za-z_][\w.]*:[A-Za-z_][\w.]*$", max_length=1024)]
Count = Annotated[int, Field(ge=1, le=INT32_MAX)]
Seconds = Annotated[float, Field(gt=0, le=INT32_MAX)]
Fraction = Annotated[float, Field(ge=0, le=1)]
NonNegative = Annotated[float, Field(ge=0, le=LARGEST)]
Positive = Annotated[float, Field(gt=0, le=LARGEST)]
StepCount = Annotated[int, Field(ge=1, le=2**53)]


def added_later(default: Any) -> Any:
    """Declares a field that the first release lacks. Documents omit it at its default, so that release reads them."""
    return Field(default, exclude_if=lambda value: value == default)
