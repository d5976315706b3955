"""Plans for models that have data files: which tensor goes to which file, and what that file is called.

There are two ways to ask. For `save`, the tensors are marked with their locations. For a command,
the model takes the layout of the files that it was read from.
"""

import copy
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from onnxkit._proto import PROTOBUF_LIMIT, ModelProto, TensorProto
from onnxkit._storage import ownership, references, system
from onnxkit._storage.external import DataFolder, Extent, load_tensors, require_data
from onnxkit._storage.files import (
    BINARY,
    Origin,
    PathOrFile,
    choose_format,
    encode,
    entry_path,
    is_path,
    link_chain,
    name_of,
    path_behind,
    warn,
)
from onnxkit._storage.ownership import MAX_PADDING, Site
from onnxkit._storage.placing import (
    DataFile,
    Homes,
    Shard,
    Span,
    Weight,
    compute_once,
    joined,
    large_tensors,
    pieces_of,
    place,
    shards_as_in,
    shards_by_size,
    spans_of,
)
from onnxkit._storage.plan import (
    DRAFT_MARK,
    Addition,
    Piece,
    Plan,
    Replacement,
    abandoned_drafts,
    is_worth_a_sweep,
    mapped_sources,
    plan_file,
    plan_output,
    refuse_overwriting,
    replacement,
    sources_of,
)
from onnxkit._storage.references import Fault, Reference, external_tensors, holds_data
from onnxkit._storage.unloaded import check_unloaded
from onnxkit._wire import Encoding
from onnxkit._wording import human_size
from onnxkit.errors import ConvertError, EncodeError, ExternalDataError

_REFERENCE_SIZE = 512  # The most that a tensor's entries take in the model's file.

_Marks: TypeAlias = list[tuple[TensorProto, Reference]]


def plan_save(
    model: ModelProto, target: PathOrFile, format: str, origin: Origin | None, inline: bool
) -> Plan:
    """Save a model as its tensors are marked. It must be a copy, since they are emptied.

    The `origin` of a model that was loaded without its data tells which files it means.
    """
    path = name_of(target) if is_path(target) else path_behind(target)
    if path is None or system.is_stream(path):
        if any(map(holds_data, external_tensors(model))):
            raise ExternalDataError(
                f"External data goes beside the model, but {path or 'this file object'} is in no folder. "
                "Save to a path, or keep the weights inline."
            )
        encoding = _encode(model, target, format, inline)
        return plan_file(target, [Piece(0, encoding)], encoding.nbytes)
    if not inline and _is_too_large(model, filter(holds_data, external_tensors(model)), path):
        location = references.new_placeholder()
        for tensor in large_tensors(model):
            if not references.is_external(tensor):
                references.set_reference(tensor, Reference(location))
    layout = _Layout(model, Site(DataFolder.of(path)), origin)
    layout.follow_marks()
    return layout.plan(target, format, inline)


def plan_data(model: ModelProto, folder: DataFolder, origin: Origin | None) -> Plan:
    """Write the marked tensors alone, for a caller that writes the model itself. They are emptied."""
    layout = _Layout(model, Site(folder), origin)
    layout.follow_marks()
    return layout.plan(None, BINARY, inline=True)


def plan_addition(tensor: TensorProto, folder: DataFolder) -> tuple[Plan, Reference]:
    """Add one marked tensor to the end of its file."""
    try:
        location, offset, _ = references.read_reference(tensor)
        path = folder.writable(location)
        if not holds_data(tensor):
            raise Fault("holds no data to write.")
        if os.path.islink(path):
            raise Fault.in_file(location, "is a symbolic link, and nothing is written through one.")
        if not Site(folder).may_add_to(path):
            raise _not_ours(location)
        end = os.path.getsize(path) if os.path.exists(path) else 0
        offset = end if offset is None else offset
        if not end <= offset <= end + MAX_PADDING:
            raise Fault(
                f"has the offset {offset:,}, which must be between {end:,} and {end + MAX_PADDING:,}."
            )
    except Fault as fault:
        raise fault.about(tensor) from None
    plan = Plan(Addition(path, end, Piece(offset, tensor)), sources=sources_of(tensor))
    return plan, Reference(location, offset, references.stored_size(tensor))


def plan_rewrite(
    model: ModelProto,
    target: str,
    like: Sequence[str],
    also_read: Sequence[str],
    external_data: bool | None,
    max_file_size: int | None,
) -> Plan:
    """Save a model in the layout of the files `like`, or in another. See `write_model`."""
    _refuse_other_formats(target)
    sources = {path: ownership.skeleton(path) for path in like}
    data = {path: ownership.data_of(path, source) for path, source in sources.items()}
    replaced = [path for path in like if entry_path(target) in link_chain(path)]
    others = [entry for path in like if path not in replaced for entry in (path, *data[path])]
    inputs = ownership.with_links([*also_read, *others])
    own_data = ownership.with_links(entry for path in replaced for entry in data[path])
    refuse_overwriting(target, inputs | own_data)

    model = _with_all_data(model, like[0] if like else target)
    homes = Homes((DataFolder.of(path), data[path]) for path in sorted(like, key=replaced.__contains__)[::-1])
    shards: list[Shard] = []
    if external_data or max_file_size:
        if system.is_stream(target) and any(large_tensors(model)):
            raise ExternalDataError(f"External data goes beside the model, but {target} is in no folder.")
        shards = shards_by_size(model, homes, max_file_size)
    elif external_data is None and not system.is_stream(target):
        shards = shards_as_in(model, homes, sources) if any(data.values()) else []
        if _is_too_large(model, (weight.tensor for shard in shards for weight in shard.weights), target):
            shards = shards_by_size(model, homes, None)

    old = ownership.data_of(target, sources[replaced[0]]) if replaced else None
    layout = _Layout(model, Site(DataFolder.of(target), inputs, old))
    layout.name_shards(shards if replaced else [shard._replace(path=None) for shard in shards])
    plan = layout.plan(target, choose_format(None, target), external_data is False, sweep=bool(old))
    stale = [] if system.is_stream(target) else layout.stale_files()
    read = inputs | own_data | ownership.with_links(replaced)
    return plan._replace(stale=[*plan.stale, *stale], sources=mapped_sources(read))


def _with_all_data(model: ModelProto, model_path: str) -> ModelProto:
    """A copy of the model in which every tensor is inline, and mapped if it was in a file."""
    origin, model = references.origin_of_references(model), copy.copy(model)
    unloaded = external_tensors(model)
    load_tensors(unloaded, DataFolder.of(model_path), mapped=True)
    for tensor in unloaded:
        references.drop_reference(tensor)
    if origin and unloaded:
        origin.require_same_data_files()
    return model


def _is_too_large(model: ModelProto, leaving: Iterable[TensorProto], path: str) -> bool:
    """Whether more would stay in the model's file than protobuf can read. If so, the user is told."""
    size = model.ByteSize()
    moved = (references.stored_size(tensor) - _REFERENCE_SIZE for tensor in leaving)
    if size <= PROTOBUF_LIMIT or size - sum(moved) <= PROTOBUF_LIMIT or not any(large_tensors(model)):
        return False
    warn(
        f"The model takes {human_size(size)}, and onnxruntime cannot open a file over 2 GiB, "
        f"so the weights of {path} are saved as external data."
    )
    return True


class _Layout:
    """Decides the data files of a model that is its own to change."""

    def __init__(self, model: ModelProto, site: Site, origin: Origin | None = None) -> None:
        if site.folder.model_path:  # A missing folder is no fault of a tensor's.
            os.stat(os.path.dirname(site.folder.model_path) or ".")
        self._model, self._site, self._folder, self._origin = model, site, site.folder, origin
        self._files: list[DataFile] = []
        self._heirs: list[tuple[Origin, str]] = []
        self._unloaded: dict[str, list[Extent]] = {}
        self._used: set[str] = set()
        """The files that the new model refers to, and those that are set aside for it."""

    def follow_marks(self) -> None:
        """Give each marked tensor the file that it names, or another where the name is ours to choose."""
        loaded: list[TensorProto] = []
        unloaded: list[TensorProto] = []
        for tensor in external_tensors(self._model):
            (loaded if holds_data(tensor) else unloaded).append(tensor)
        self._unloaded, carried = check_unloaded(unloaded, self._folder, self._origin)
        marked: dict[str, _Marks] = {}
        for tensor in loaded + carried:
            try:
                reference = references.read_reference(tensor)
            except Fault as fault:
                raise fault.about(tensor, self._folder.model_path) from None
            is_unnamed = self._folder.model_path and references.is_placeholder(reference.location)
            path = "" if is_unnamed else self._folder.entry(reference.location)
            marked.setdefault(path, []).append((tensor, reference))
        self._used.update(marked)
        for path, marks in marked.items():
            tensor, (location, *_) = marks[0]
            try:
                if not path:
                    self._fill_unnamed(marks)
                elif len(marks) == 1 and _is_named_after(location, tensor) and self._is_taken(path, marks):
                    self._fill_named(self._spare_name(references.file_names(tensor)), marks)
                else:
                    self._fill_named(location, marks)
            except Fault as fault:
                raise fault.about(tensor, self._folder.model_path) from None

    def _is_taken(self, path: str, marks: _Marks) -> bool:
        if self._site.is_spare(path):
            return False
        return not self._is_unchanged(path, self._weigh(marks, {path: self._site.old.get(path, [])}))

    def _fill_unnamed(self, marks: _Marks) -> None:
        """Use the file, named after the model, that has just these weights, or else a spare name."""
        site = self._site
        defaults = {
            path: old
            for path, old in site.old.items()
            if old and site.is_named_after_model(path) and path not in self._used
        }
        weights = self._weigh(marks, defaults)
        for path, old in defaults.items():
            if self._is_unchanged(path, weights):
                self._leave_in_place(old[0].location, weights)
                return
        location = self._spare_name(self._default_names())
        self._replace_own(location, weights, borrowed=[])

    def _fill_named(self, location: str, marks: _Marks) -> None:
        path, site = self._folder.writable(location), self._site
        old = site.old.get(path, []) if os.path.lexists(path) else []
        weights = self._weigh(marks, {path: old})
        if not os.path.lexists(path):
            self._replace_own(location, weights, borrowed=[])
            return
        if self._is_unchanged(path, weights):
            self._leave_in_place(location, weights)
            return
        if borrowed := site.borrowed(path):
            weights = self._weigh(marks, {path: old + borrowed})
        if site.is_own(path):
            self._replace_own(location, weights, borrowed)
        elif all(weight.home for weight in weights) and self._serves(path):
            self._leave_in_place(location, weights)
        elif site.may_add_to(path):
            self._add_file(location, weights, [(0, os.path.getsize(path))])
            self._bequeath(path, Origin.in_use())
        else:
            raise _not_ours(location)

    def _replace_own(self, location: str, weights: list[Weight], borrowed: list[Extent]) -> None:
        """Write a file anew, but for what other models use of it and what this one has not loaded."""
        path = self._folder.entry(location)
        unloaded = self._unloaded.get(path, [])
        require_data((extent.tensor for extent in unloaded), self._folder)
        self._add_file(location, weights, spans_of(unloaded + borrowed))
        self._bequeath(path, [self._origin] if self._origin else [])

    def _weigh(self, marks: _Marks, known: dict[str, list[Extent]]) -> list[Weight]:
        homes = Homes([(self._folder, known)])
        return [homes.weigh(tensor, reference.offset) for tensor, reference in marks]

    def _bequeath(self, path: str, origins: Iterable[Origin]) -> None:
        """Let models that were loaded with the file at `path` take its replacement for the same."""
        if old := system.stamp_of(path):
            self._heirs += (
                (origin, location)
                for origin in origins
                for location, stamp in origin.data_files.items()
                if stamp.identity == old.identity
            )

    def name_shards(self, shards: list[Shard]) -> None:
        """Leave what has not changed, rewrite the model's own files, and put the rest into new ones."""
        site = self._site
        self._used.update(shard.path for shard in shards if shard.path in site.old and shard.path)
        names = self._default_names()
        for weights, path in shards:
            if path is not None and site.old.get(path):
                location = site.old[path][0].location
                if self._is_unchanged(path, weights):
                    self._leave_in_place(location, weights)
                    continue
                is_beside = os.path.dirname(path) == self._folder.root
                if is_beside and DRAFT_MARK not in location and site.is_spare(path):
                    self._add_file(location, weights)
                    continue
                staying = [weight for weight in weights if weight.is_in(path) and self._serves(path)]
                self._leave_in_place(location, staying)
                if staying:
                    weights = [weight for weight in weights if not weight.is_in(path)]
                else:
                    self._used.discard(path)
            if weights:
                self._add_file(self._spare_name(names), weights)

    def stale_files(self) -> list[str]:
        """The old model's data files that are named after it, and that nothing uses any more."""
        site = self._site
        unused = (path for path in site.old if path not in self._used and os.path.lexists(path))
        return [path for path in unused if site.is_named_after_model(path) and site.is_spare(path)]

    def _is_unchanged(self, path: str, weights: list[Weight]) -> bool:
        """Whether the new model needs just what the old one has in a file."""
        if not (self._serves(path) and all(weight.is_in(path) for weight in weights)):
            return False
        unloaded = spans_of(self._unloaded.get(path, []))
        needed = joined([*(weight.home.span for weight in weights if weight.home), *unloaded])
        return needed == spans_of(self._site.old.get(path, []))

    def _serves(self, path: str) -> bool:
        """Whether the new model can go on using a file. It will be no link, so it may follow none."""
        return not os.path.islink(path) and DRAFT_MARK not in os.path.basename(path)

    def _default_names(self) -> Iterator[str]:
        return (references.default_location(self._folder.model_path or "", n) for n in itertools.count(1))

    def _spare_name(self, candidates: Iterable[str]) -> str:
        def is_free(path: str) -> bool:
            is_awaited = path in self._unloaded and not os.path.exists(path)
            is_link = os.path.islink(path)
            return not (path in self._used or is_awaited or is_link) and self._site.is_spare(path)

        return next(name for name in candidates if is_free(self._folder.entry(name)))

    def _leave_in_place(self, location: str, weights: Iterable[Weight]) -> None:
        self._used.add(self._folder.entry(location))
        for tensor, size, home, _ in weights:
            assert home
            old = home.extent
            references.drop_data(tensor)
            references.set_reference(tensor, Reference(location, old.start, size))
            if old.location == location:  # As it was written, with its checksum.
                tensor.external_data[:] = old.tensor.external_data

    def _add_file(self, location: str, weights: Sequence[Weight], kept: Sequence[Span] = ()) -> None:
        path = self._folder.entry(location)
        self._used.add(path)
        self._files.append(DataFile(location, path, weights, place(weights, path, kept), kept))

    def plan(self, target: PathOrFile | None, format: str, inline: bool, *, sweep: bool = False) -> Plan:
        """Turn the decisions into files, and point the tensors at them."""
        model, files = self._model, self._files
        replaces_data = any(os.path.lexists(file.path) for file in files)
        name = self._folder.model_path or (files[0].path if files else "")
        needs_bridge = replaces_data and is_path(target) and os.path.exists(name)
        requests = compute_once(model, files, encoded_twice=needs_bridge)
        data = [replacement(file.path, *pieces_of(file, requests), name) for file in files]

        def encoded(locations: Iterable[str]) -> tuple[list[Piece], int]:
            for file, location in zip(files, locations, strict=True):
                file.point_tensors_at(location)
            if target is None:
                return [], 0
            encoding = _encode(model, target, format, inline)
            return [Piece(0, encoding)], encoding.nbytes

        drafts = (_location_of_draft(file, self._folder) for file in data)
        bridge = replacement(name, *encoded(drafts), name) if needs_bridge else None
        content = encoded(file.location for file in files)
        output = None if target is None else plan_output(target, *content, inputs=())
        written = [*data, output] if isinstance(output, Replacement) else data
        sweep = sweep or replaces_data or is_worth_a_sweep(written)
        return Plan(
            output,
            data,
            bridge,
            durable=any(os.path.lexists(file.path) for file in written),
            sources=mapped_sources(()),
            stale=[path for path in abandoned_drafts(name) if path not in self._unloaded] if sweep else [],
            heirs=self._heirs,
        )


def _location_of_draft(file: Replacement, folder: DataFolder) -> str:
    beside = os.path.join(os.path.dirname(file.path), os.path.basename(file.draft))
    return os.path.relpath(beside, folder.root).replace(os.sep, "/")


def _is_named_after(location: str, tensor: TensorProto) -> bool:
    return re.fullmatch(r"(_[0-9]+)?", location.removeprefix(references.file_stem(tensor))) is not None


def _encode(model: ModelProto, target: PathOrFile, format: str, inline: bool) -> Encoding:
    encoding = encode(model, format)
    if format == BINARY and encoding.nbytes > PROTOBUF_LIMIT:
        fault = (
            f"{name_of(target) or 'The model'} takes {human_size(encoding.nbytes)}, "
            "and onnxruntime cannot open a file over 2 GiB."
        )
        if not inline:
            raise EncodeError(
                f"{fault} Save it to a path, where tensors of numbers can go to a data file, "
                "or ask for one file with inline=True or `onnxkit convert --inline`."
            )
        warn(f"{fault} For that, run `onnxkit convert --external-data`.")
    return encoding


def _not_ours(location: str) -> Fault:
    return Fault.in_file(
        location, "exists, and is not just this model's data. Choose another location, or delete that file."
    )


def _refuse_other_formats(target: str) -> None:
    """The name would promise what the file is not, and a file of that format may be there already."""
    suffix = os.path.splitext(target)[1].lower()
    if suffix in (".safetensors", ".npz"):
        raise ConvertError(f"{target} would hold weights, not a model. Use `onnxkit weights export`.")
    if suffix == ".ort":
        raise ConvertError(f"{target} has the suffix of a format that only onnxruntime writes. Use .onnx.")
