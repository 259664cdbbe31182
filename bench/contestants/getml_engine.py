"""Starts and stops getML's engine.

The engine sends analytics, and listens on every interface whatever its options say. So it runs from a copy whose
addresses lead to loopback, in a network namespace that has no other interface.
"""

import fcntl
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path
from tempfile import mkdtemp

from bench.contestants.processes import Finished
from bench.job import Missing
from bench.worker import resident_peak

ISOLATED = ("unshare", "--user", "--map-root-user", "--net")

_NOWHERE = "http://127.0.0.1:9/"
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
_PEAK = "engine's peak bytes: "


def private_home() -> Path:
    """A home folder with that copy of the engine."""
    if not shutil.which(ISOLATED[0]) or subprocess.run([*ISOLATED, "true"], stderr=subprocess.DEVNULL).returncode:
        raise Missing("`unshare` cannot give getML a network of its own")
    installed = next(Path(str(distribution("getml").locate_file("getml/.getML"))).glob("getml-*"), None)
    if installed is None:
        raise Missing("getML has no engine for this system")
    home = Path(mkdtemp())
    file = shutil.copytree(installed, home / ".getML" / installed.name) / "environment.json"
    environment = json.loads(file.read_text())
    environment["monitor"] |= {"eventURL": _NOWHERE, "baseURL": _NOWHERE}
    file.write_text(json.dumps(environment))
    return home


@contextmanager
def running_engine(home: str) -> Iterator[None]:
    """For a process that was started with `ISOLATED`."""
    import getml

    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    (folder,) = Path(home, ".getML").glob("getml-*")
    options = ["--launch-browser=false", "--allow-push-notifications=false", "--allow-remote-ips=false"]
    command = ["./getML", *options, f"--home-directory={home}", f"--project-directory={mkdtemp()}"]
    # Not `getml.engine.launch`, which prefers an engine in the user's home to this copy.
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"HOME": home}, stdout=subprocess.DEVNULL) as launcher:
        try:
            while not getml.communication.is_monitor_alive():
                if launcher.poll() is not None:
                    raise subprocess.CalledProcessError(launcher.returncode, command)
                time.sleep(0.01)
            yield
            print(f"{_PEAK}{sum(map(resident_peak, _family(launcher.pid)))}")
        finally:
            for pid in _family(launcher.pid):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def counting_engine_memory(client: Finished) -> Finished:
    return client._replace(peak_bytes=client.peak_bytes + int(client.printed.rpartition(_PEAK)[2]))


def _family(ancestor: int) -> list[int]:
    parents = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(file.parent.name)] = int(file.read_text().rpartition(")")[2].split()[1])
    family = [ancestor]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family
