#!/usr/bin/python3
"""An emulated AArch64 machine with a real kernel and Debian's arm64 packages, and the cross build of tally for it.

As a command, it makes the cross build, with any further targets that are named."""

import contextlib
import fcntl
import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TALLY_BUILD", ROOT / "build")).resolve() / "aarch64"
BOOT_SECONDS = 300
KERNEL_OPTIONS = "console=ttyAMA0 quiet panic=-1 mitigations=off nokaslr cryptomgr.notests audit=0"

SET_UP = """
mount() { busybox mount "$@"; }
mount -t proc proc /proc && mount -t sysfs sys /sys && ln -s /proc/self/fd /dev/fd &&
ln -s fd/0 /dev/stdin && ln -s fd/1 /dev/stdout && ln -s fd/2 /dev/stderr &&
mkdir /dev/pts /dev/shm && mount -t devpts pts /dev/pts && busybox ifconfig lo up &&
for folder in /dev/shm /tmp /var/tmp /root /home /run /opt /mnt /usr/local; do mount -t tmpfs tmp $folder; done &&
export HOME=/root PATH=/usr/local/bin:/usr/bin:/usr/sbin
"""


class MachineError(Exception):
    pass


def system_root() -> Path:
    """The folder of arm64 packages, which are fetched the first time."""
    return Path(quietly(ROOT / "scripts" / "install-arm64-root").splitlines()[-1])


def quietly(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise MachineError(f"{done.stdout}{done.stderr}{shlex.join(map(str, command))} failed")
    return done.stdout


def cross_build(*targets: str) -> None:
    quietly(ROOT / "scripts" / "install-packages", "build", "cross")
    BUILD.mkdir(parents=True, exist_ok=True)
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        toolchain = ["--toolchain", str(ROOT / "packaging" / "aarch64.cmake"), f"-DCMAKE_SYSROOT={system_root()}"]
        flags = shlex.split(os.environ.get("CMAKE_FLAGS", ""))
        quietly("cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", *toolchain, *flags)
        quietly("cmake", "--build", BUILD, "--target", "tally", "tally-engine", *targets)


@dataclass(frozen=True)
class Hardware:
    # Every feature that QEMU has, with a cheap cipher for pointer authentication.
    processor: str = "max,pauth-impdef=on"
    cores: int = 1
    page_kib: int = 4
    # Time then goes by instructions, one to a nanosecond, and the cores take turns.
    counts_instructions: bool = True
    # Programs start faster without it, since the emulator can then use its translations of them again.
    has_aslr: bool = True


class Machine:
    """Runs lines in a shell of the machine. Both sides can write the folder `exchange`, which it has at /mnt."""

    def __init__(self, channel: socket.socket, exchange: Path) -> None:
        self.channel = channel
        self.replies = channel.makefile()
        self.exchange = exchange
        self.is_busy = False

    def send(self, script: str) -> None:
        self.is_busy = True
        self.channel.sendall(os.fsencode(f"{{ {script.strip()}\n}} </dev/null >/dev/console 2>&1; echo $?\n"))

    def wait(self, seconds: float | None = None) -> int:
        """The status of what was sent."""
        self.channel.settimeout(seconds)
        with contextlib.suppress(OSError, ValueError):
            status = int(self.replies.readline())
            self.is_busy = False
            return status
        raise MachineError(f"{self.console()}the emulated machine has stopped answering")

    def check(self, script: str) -> None:
        self.send(script)
        if self.wait(BOOT_SECONDS) != 0:
            raise MachineError(f"{self.console()}the emulated machine failed at: {script}")

    def console(self) -> str:
        return (self.exchange / "console").read_text(errors="replace")[-4000:]


def shared(tag: str, folder: Path, writable: bool) -> list[str]:
    path = str(folder).replace(",", ",,")
    access = "" if writable else ",readonly=on"
    return [
        *("-fsdev", f"local,id={tag},path={path},security_model=none,multidevs=remap{access}"),
        *("-device", f"virtio-9p-device,fsdev={tag},mount_tag={tag}"),
    ]


@contextlib.contextmanager
def boot(hardware: Hardware, folders: Mapping[Path, Path]) -> Iterator[Machine]:
    """`folders` gives, for a place in the machine, the folder that it can read there. It has no network."""
    root = system_root()
    kernel, initrd = (root / "boot" / f"{name}-{hardware.page_kib}" for name in ("kernel", "initrd"))
    if not kernel.exists():
        raise MachineError(f"there is no kernel with pages of {hardware.page_kib} KiB")
    for place in folders:  # the machine cannot write to its root
        (root / place.relative_to("/")).mkdir(parents=True, exist_ok=True)
    ours, theirs = socket.socketpair()
    with tempfile.TemporaryDirectory(prefix="tally-aarch64-") as name, ours, open(f"{name}/console", "a") as console:
        command = [
            *("qemu-system-aarch64", "-accel", "tcg", "-M", "virt", "-m", "3G", "-nodefaults", "-no-reboot"),
            *("-cpu", hardware.processor, "-smp", str(hardware.cores)),
            *(("-icount", "shift=0") if hardware.counts_instructions else ()),
            *("-display", "none", "-serial", "stdio", "-kernel", str(kernel), "-initrd", str(initrd)),
            *("-append", KERNEL_OPTIONS + ("" if hardware.has_aslr else " norandmaps")),
            *("-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-device", "virtio-serial-device"),
            *("-device", "virtserialport,chardev=shell"),
            *shared("root", root, False),
            *shared("exchange", Path(name), True),
            *(word for i, folder in enumerate(folders.values()) for word in shared(f"folder{i}", folder, False)),
        ]
        with theirs:
            # So that the emulator ends with this process, however that ends.
            emulator = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                pass_fds=[theirs.fileno()],
            )
        try:
            machine = Machine(ours, Path(name))
            machine.check(SET_UP)
            machine.check("mount -t 9p -o msize=512000 exchange /mnt")
            for i, quoted in enumerate(shlex.quote(str(place)) for place in folders):
                machine.check(f"mkdir -p {quoted} && mount -t 9p -o msize=512000,cache=mmap folder{i} {quoted}")
            yield machine
        finally:
            emulator.kill()
            emulator.wait()


if __name__ == "__main__":
    try:
        cross_build(*sys.argv[1:])
    except MachineError as error:
        sys.exit(str(error))
