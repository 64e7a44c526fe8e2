"""A stand-in for NVIDIA's library, which the real bindings load. `data/gpu/nvml_stub.c` gives its state's lines."""

import subprocess

from tests.events import DATA
from tests.servers import installed

MIB = 2**20


def uuid(index):
    return f"{'MIG' if index >= 100 else 'GPU'}-00000000-0000-0000-0000-{index:012}"


class NvmlStub:
    """The built library. A process that is started with `env` finds it."""

    def __init__(self, folder, *flags):
        folder.mkdir(exist_ok=True)
        self.library, self._state = folder / "libnvidia-ml.so.1", folder / "state"
        options = ["-shared", "-fPIC", f"-Wl,-soname,{self.library.name}", *flags]
        subprocess.run([installed("gcc"), *options, "-o", self.library, DATA / "gpu" / "nvml_stub.c"], check=True)
        self.env = {"LD_LIBRARY_PATH": str(folder), "NVML_STUB": str(self._state)}

    def set(self, *lines):
        new = self._state.with_suffix(".new")
        new.write_text("".join(f"{line}\n" for line in lines))
        new.replace(self._state)
