"""The arrays of a file, whatever its format: how MATLAB's containers make one of many, and which is the channel."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tap_core.errors import TapError

Slab = tuple[slice, ...]

_MEMBER = re.compile(r"[({]\d+[)}]")
_PART_NAMES = {"real": "imag", "re": "im", "r": "i", "i": "q"}
_PART_NAME = re.compile(r"(?<![a-z])(real|re|r|i)(?![a-z])|real", re.IGNORECASE)


class Level(NamedTuple):
    """One container around an array: a field of a group, struct or struct array, or a cell array if `field` is ""."""

    field: str
    shape: tuple[int, ...] = ()

    @property
    def is_plain_field(self) -> bool:
        return bool(self.field) and math.prod(self.shape) == 1


Nesting = tuple[Level, ...]
"""Outermost first. The file itself counts as a struct."""


class Variable(NamedTuple):
    shape: tuple[int, ...]
    """As its maker saw it: MATLAB's own order for a .mat file, after the dimensions of its containers."""
    dtype: np.dtype[Any]
    read: Callable[[Slab], NDArray[Any]]
    from_matlab: bool = False
    """If so, trailing axes of size 1 have vanished."""
    name: str = ""
    nesting: Nesting = ()
    parts: tuple["Variable", ...] = ()
    """The real and the imaginary part, if they are two arrays. `dtype` is then theirs, and `read` joins them."""
    alias: bool = False
    """Whether it is a link to an array that is listed before it."""
    problem: str = ""
    """Why it cannot be read."""

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c" or bool(self.parts)

    def __str__(self) -> str:
        content = f"not readable: {self.problem}" if self.problem else f"{self.dtype.name} {list(self.shape)}"
        return f"{self.name!r} ({content})"


def array(
    shape: tuple[int, ...], dtype: np.dtype[Any], read: Callable[[Slab], Any], from_matlab: bool = False
) -> Variable:
    """Records of a real and an imaginary part count as complex numbers."""
    fields = dtype.names or ()
    if len(fields) == 2 and imaginary_name(fields[0]) == fields[1].lower() and dtype[0].kind in "iuf":

        def read_records(slab: Slab) -> NDArray[Any]:
            records = read(slab)
            return joined(records[fields[0]], records[fields[1]])

        return Variable(shape, np.result_type(dtype[0], np.complex64), read_records, from_matlab)
    if dtype.kind in "iufc":
        return Variable(shape, dtype, read, from_matlab)
    if dtype.hasobject:
        return unreadable("it holds Python objects, which only pickle reads; save plain arrays")
    return unreadable(f"it holds {'text' if dtype.kind in 'SUT' else dtype}, not numbers")


def unreadable(problem: str, *, may_be_complex: bool = False) -> Variable:
    """With `may_be_complex`, no other array is taken for the channel unless the user names it."""

    def refuse(_: Slab) -> NDArray[Any]:
        raise TapError(problem)

    return Variable((), np.dtype(complex if may_be_complex else np.void), refuse, problem=problem)


def joined(real: NDArray[Any], imag: NDArray[Any]) -> NDArray[Any]:
    values = np.empty_like(real, np.result_type(real, imag, np.complex64), subok=False)
    values.real, values.imag = real, imag
    return values


def imaginary_name(name: str) -> str:
    """What the imaginary part is called, in lower case, if `name` is that of a real part such as H_re; or else ""."""
    found = [*_PART_NAME.finditer(name)][-1:]
    return "".join(name[: part.start()] + _PART_NAMES[part[0].lower()] + name[part.end() :] for part in found).lower()


def nested(level: Level, members: Sequence[Sequence[Variable]]) -> list[Variable]:
    """What a container holds, given what each of its members holds, in column-major order.

    Arrays that are alike in all members become one, in which an empty member is zeros. Others stay apart.
    """
    field = f"/{level.field}" if level.field else ""
    if len(members) == 1:
        return [each._replace(name=field + each.name, nesting=(level, *each.nesting)) for each in members[0]]
    by_name: dict[str, dict[int, Variable]] = defaultdict(dict)
    for place, member in enumerate(members):
        for each in member:
            if 0 not in each.shape:
                by_name[each.name][place] = each
    filled = len({place for alike in by_name.values() for place in alike})
    found = [] if by_name else [unreadable("it is empty")._replace(name=field)]
    for name, alike in by_name.items():
        first = next(iter(alike.values()))
        forms = {(each.shape, each.nesting, each.problem) for each in alike.values()}
        if len(forms) == 1 and (first.problem or len(alike) == filled):
            whole = first if first.problem else _stacked(level.shape, alike)
            found.append(whole._replace(name=field + name, nesting=(level, *first.nesting)))
            continue
        whole = unreadable(
            "its members differ in shape or kind; pad them with zeros, or take one",
            may_be_complex=sum(each.is_complex for each in alike.values()) > 1,
        )
        found += [] if _MEMBER.search(name) else [whole._replace(name=field + name)]
        for place, each in alike.items():
            member_name = f"({place + 1}){field}" if field else f"{{{place + 1}}}"
            found.append(each._replace(name=member_name + name))
    return found


def _stacked(outer: tuple[int, ...], members: dict[int, Variable]) -> Variable:
    first = next(iter(members.values()))
    sizes = tuple(size for size in outer if size > 1)
    places = np.arange(math.prod(sizes)).reshape(sizes, order="F")
    dtype = np.result_type(*{member.dtype for member in members.values()})

    def read(slab: Slab) -> NDArray[Any]:
        values = np.zeros([part.stop - part.start for part in slab], dtype)
        for index, place in np.ndenumerate(places[slab[: len(sizes)]]):
            if place in members:
                values[index] = members[place].read(slab[len(sizes) :])
        return values

    return Variable(sizes + first.shape, dtype, read, first.from_matlab)


def choose(
    variables: list[Variable], name: str | None, *, fits_iq: Callable[[Variable], bool] | None = None
) -> Variable:
    """The variable called `name`, the two called "REAL,IMAG" as one, or else the only one that can be the channel.

    `fits_iq` asks for a real array, with an axis for the real and imaginary parts, and tells which can be one.
    """
    by_name = {variable.name: variable for variable in variables}
    if name is None:
        chosen = _only_choice(variables, fits_iq)
    elif name in by_name:
        chosen = by_name[name]
    elif len(names := [part.strip() for part in name.split(",")]) == 2 and set(names) <= set(by_name):
        chosen = _paired(by_name[names[0]], by_name[names[1]])
    else:
        raise TapError(f"no array is called {name!r}; choose with --variable from {listed(variables)}")
    if chosen.problem:
        raise TapError(f"{chosen.name!r} cannot be read: {chosen.problem}")
    if 0 in chosen.shape:
        raise TapError(f"{chosen} is empty")
    if chosen.is_complex and fits_iq:
        raise TapError(f"{chosen} is complex, so it has no iq axis")
    if not chosen.is_complex and not fits_iq:
        raise TapError(f"{chosen} is real. {_REAL_REMEDY}")
    return chosen


_REAL_REMEDY = (
    "For real and imaginary parts along an axis, name it iq in --axes; for two arrays, give --variable REAL,IMAG; "
    "for CsiNet's files, --preset csinet"
)


def _only_choice(variables: list[Variable], fits_iq: Callable[[Variable], bool] | None) -> Variable:
    arrays = [each for each in variables if not each.alias and math.prod(each.shape) > 1]
    reals = [each for each in arrays if not each.is_complex]
    if fits_iq:
        choices = [*filter(fits_iq, reals)] or reals
    else:
        by_name = {each.name.lower(): each for each in reals}
        pairs = ((each, by_name.get(imaginary_name(each.name))) for each in reals)
        choices = [each for each in arrays if each.is_complex] or [
            _paired(first, second) for first, second in pairs if second and first.shape == second.shape
        ]
    choices = [each for each in variables if each.problem and each.is_complex] + choices
    kind = "real" if fits_iq else "complex"
    if not choices:
        remedy = f". {_REAL_REMEDY}" if reals else ""
        raise TapError(f"the file holds no {kind} array; it holds {listed(variables)}{remedy}")
    if len(choices) > 1:
        raise TapError(f"the file holds several {kind} arrays; choose with --variable from {listed(choices)}")
    return choices[0]


def _paired(real: Variable, imag: Variable) -> Variable:
    if real.shape != imag.shape or real.name == imag.name or any(p.problem or p.is_complex for p in (real, imag)):
        raise TapError(f"the two parts must be two real arrays of one shape, not {real} and {imag}")
    return real._replace(
        name=f"{real.name},{imag.name}",
        dtype=np.result_type(real.dtype, imag.dtype),
        read=lambda slab: joined(real.read(slab), imag.read(slab)),
        parts=(real, imag),
    )


def listed(variables: list[Variable], most: int = 20, separator: str = ", ") -> str:
    rest = [f"and {len(variables) - most:,} more"] if len(variables) > most else []
    return separator.join([*map(str, variables[:most]), *rest]) or "nothing"
