"""The arrays of an HDF5 file, with its links followed, and with MATLAB's (v7.3) and Octave's conventions undone."""

from collections.abc import Iterable
from typing import Any

import h5py

from tap_core.errors import TapError
from tap_core.files.variables import Level, Variable, array, nested, unreadable

MAX_ITEMS = 1 << 20
"""Links and references can make a small file unfold without end."""

_NUMERIC_CLASSES = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def hdf5_variables(file: h5py.File) -> list[Variable]:
    return _Walk().group(file)


class _Walk:
    def __init__(self) -> None:
        self._items = 0
        self._ancestors: set[Any] = set()
        self._datasets: set[Any] = set()

    def group(self, group: h5py.Group) -> list[Variable]:
        # MATLAB keeps its cells' contents and its objects under names that start with #.
        links = {name: group.get(name, getlink=True) for name in group if not name.startswith("#")}
        found = []
        for name in sorted(links, key=lambda name: not isinstance(links[name], h5py.HardLink)):
            item = group.get(name)
            if item is None:
                target = f"{getattr(links[name], 'filename', '')} {getattr(links[name], 'path', '')}".strip()
                missing = unreadable(f"it links to {target}, which is missing", may_be_complex=True)
                found += nested(Level(name), [[missing]])
            elif "MATLAB_class" in group.attrs and "MATLAB_class" not in item.attrs and _holds_references(item):
                found += self._referenced(name, item, True)  # A field of a struct array.
            else:
                found += nested(Level(name), [self._item(item)])
        return found

    def _item(self, item: Any) -> list[Variable]:
        self._items += 1
        if self._items > MAX_ITEMS:
            raise TapError(f"the file has over {MAX_ITEMS:,} groups, cells and arrays: join them into one array")
        if item.id in self._ancestors:
            return [unreadable("it links to what holds it")]
        self._ancestors.add(item.id)
        found = self._contents(item)
        self._ancestors.remove(item.id)
        return found

    def _contents(self, item: Any) -> list[Variable]:
        matlab_class = _text(item.attrs.get("MATLAB_class", ""))
        if "MATLAB_empty" in item.attrs or "OCTAVE_EMPTY_MATRIX" in item.attrs:
            return [unreadable("it is empty")._replace(shape=(0, 0))]
        if "MATLAB_sparse" in item.attrs:
            return [unreadable("it is sparse; save full() of it")]
        if matlab_class not in ("", "cell", "struct", *_NUMERIC_CLASSES):
            return [unreadable(f"it is a MATLAB {matlab_class}, not an array of numbers")]
        if isinstance(item, h5py.Group):
            # Octave marks only some of its variables, but all have these two members.
            from_octave = set(item) == {"type", "value"} and getattr(item.get("type"), "shape", None) == ()
            return self._octave(_text(item["type"][()]), item["value"]) if from_octave else self.group(item)
        if _holds_references(item):
            return self._referenced("", item, bool(matlab_class))
        return [self._dataset(item, bool(matlab_class))] if isinstance(item, h5py.Dataset) else []

    def _referenced(self, field: str, references: h5py.Dataset, reverse: bool) -> list[Variable]:
        file, table = references.file, references[...].T if reverse else references[...]
        return self._container(Level(field, table.shape), (file[each] if each else None for each in table.ravel("F")))

    def _container(self, level: Level, members: Iterable[Any]) -> list[Variable]:
        return nested(level, [[] if member is None else self._item(member) for member in members])

    def _octave(self, kind: str, value: Any) -> list[Variable]:
        def cells(field: str, group: h5py.Group) -> list[Variable]:
            shape = tuple(map(int, group["dims"][...][::-1]))
            return self._container(Level(field, shape), (group[name] for name in sorted(group) if name != "dims"))

        if kind == "cell":
            return cells("", value)
        if kind == "struct":
            return [variable for field in value for variable in cells(field, value[field]["value"])]
        if kind == "scalar struct":
            return self.group(value)
        if isinstance(value, h5py.Dataset) and kind.endswith(("matrix", "scalar")):
            return [self._dataset(value, True)]
        return [unreadable(f"it is an Octave {kind}, not an array of numbers")]

    def _dataset(self, dataset: h5py.Dataset, reverse: bool) -> Variable:
        """MATLAB and Octave store the axes in reverse."""
        shape = (0,) if dataset.shape is None else dataset.shape
        if h5py.check_string_dtype(dataset.dtype):
            return unreadable("it holds text, not numbers")
        if dataset.dtype.hasobject:
            return unreadable("its entries vary in length; save one array")
        if reverse:
            variable = array(shape[::-1], dataset.dtype, lambda slab: dataset[slab[::-1]].T, from_matlab=True)
        else:
            variable = array(shape, dataset.dtype, dataset.__getitem__)
        settings = dataset.id.get_create_plist()
        for code, *_ in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                problem = f"it needs the plugin for HDF5 filter {code}; set HDF5_PLUGIN_PATH, or save it with gzip"
                return unreadable(problem, may_be_complex=variable.is_complex)
        alias = dataset.id in self._datasets
        self._datasets.add(dataset.id)
        return variable._replace(alias=alias)


def _holds_references(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and h5py.check_ref_dtype(item.dtype) is h5py.Reference


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
