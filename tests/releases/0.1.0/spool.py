"""The source in this release's manual."""

from pathlib import Path

from jobtop.plugin import PolledSource, SourceError


class SpoolSource(PolledSource):
    scope = ["jobs"]
    interval_s = 2

    def poll(self):
        folder = Path(self.address.removeprefix("spool:"))
        if not folder.is_dir():
            raise SourceError(f"{folder} is not a folder")
        for path in folder.iterdir():
            yield {"type": "job", "id": path.name, "state": "pending"}
