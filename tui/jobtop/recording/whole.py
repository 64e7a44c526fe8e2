"""The parts of a rotated recording, read as the one source that they are."""

from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from jobtop.recording.parts import whole_of
from jobtop.sources.base import Source
from jobtop.sources.file import FileSource
from jobtop.sources.parts import Batches

Named = tuple[str | None, Source]


def join_parts(sources: Sequence[Named]) -> list[Named]:
    """Each part restates the whole cluster, so as sources of their own they would count it again."""
    groups: dict[object, list[Named]] = {}
    for name, source in sources:
        is_file = name is None and isinstance(source, FileSource) and source.is_finite
        groups.setdefault(whole_of(Path(source.address)) if is_file else source, []).append((name, source))
    joined: list[Named] = []
    for whole, group in groups.items():
        parts = {Path(source.address): source for _, source in group}
        if len(parts) == 1:
            joined += group
        else:
            order = sorted(parts, key=lambda path: (path == whole, path))
            joined.append((None, _Parts(str(whole), [parts[path] for path in order])))
    return joined


class _Parts(Source):
    is_live = False
    is_finite = True

    def __init__(self, address: str, parts: Sequence[Source]) -> None:
        super().__init__(address, parts[0].options)
        self._parts = parts

    @property
    def files(self) -> Sequence[str]:
        return [part.address for part in self._parts]

    async def read(self) -> Batches:
        for index, part in enumerate(self._parts):
            async with aclosing(part.read()) as batches:
                async for batch in batches:
                    self.progress = (index + (part.progress or 0)) / len(self._parts)
                    yield replace(batch, unit=f"{Path(part.address).name}, {batch.unit}")
