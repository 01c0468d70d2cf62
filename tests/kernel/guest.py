"""A small Linux guest in QEMU, with the input, sound and video drivers that containers lack.

It runs the host's own Python and checkout, read-only and at the same paths. It has no network.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

MODULES = """
    virtio_pci 9pnet_virtio 9p evdev uinput snd-seq snd-seq-midi snd-usb-audio
    dummy_hcd libcomposite usb_f_midi usb_f_hid usbhid hid-generic vivid
""".split()  # noqa: SIM905
TOOLS = {"qemu-system-x86_64": "qemu-system-x86", "cpio": "cpio", "depmod": "kmod"}
_ENVIRONMENT = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "LC_ALL": "C"}
_INIT = """#!/busybox sh
/busybox --install -s /tools
export PATH=/tools HOME=/tmp PYTHONDONTWRITEBYTECODE=1
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm; mount -t devpts devpts /dev/pts
for module in /modules/*; do
    case $module in *vivid*) options="n_devs=1 node_types=0x1" ;; *) options= ;; esac
    insmod $module $options
done
mount -t configfs configfs /sys/kernel/config
{mounts}
mount -t 9p -o trans=virtio,version=9p2000.L results /results
{command} > /results/log 2>&1
echo $? > /results/status
poweroff -f
"""


def call(*command, **options):
    done = subprocess.run(
        list(map(str, command)), env=_ENVIRONMENT, capture_output=True, text=True, **options
    )
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def fetch_kernel(cache):
    """A folder with Debian's kernel, busybox, and the modules in their order of loading."""
    kept = cache / f"kernel-{zlib.crc32(' '.join(MODULES).encode()):08x}"
    if kept.exists():
        return kept
    cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        scratch = Path(name)
        package = re.search(r"Depends: (\S+)", call("apt-cache", "depends", "linux-image-amd64"))[1]
        call("apt-get", "download", "busybox-static", package, cwd=scratch)
        tree, parts = scratch / "tree", scratch / "parts"
        for archive in scratch.glob("*.deb"):
            call("dpkg", "-x", archive, tree)
        (kernel,) = tree.glob("boot/vmlinuz-*")
        version = kernel.name.removeprefix("vmlinuz-")
        base = tree if (tree / "lib/modules").exists() else tree / "usr"
        call("depmod", "-b", base, version)
        listed = call("modprobe", "-d", base, "-S", version, "--show-depends", "-a", *MODULES)
        (parts / "modules").mkdir(parents=True)
        for place, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", listed))):
            shutil.copy(module, parts / "modules" / f"{place:03d}-{Path(module).name}")
        shutil.copy(kernel, parts / "vmlinuz")
        shutil.copy(next(tree.glob("**/bin/busybox")), parts / "busybox")
        parts.rename(kept)
    return kept


def pack(parts, init, scratch):
    root = scratch / "initramfs"
    shutil.copytree(parts, root, ignore=shutil.ignore_patterns("vmlinuz"))
    for folder in ("proc", "sys", "dev", "tmp", "tools", "results"):
        (root / folder).mkdir()
    for folder in ("bin", "sbin", "lib", "lib64"):
        (root / folder).symlink_to(f"usr/{folder}")
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "\n".join(sorted(str(path.relative_to(root)) for path in root.rglob("*")))
    call("cpio", "-o", "-H", "newc", "-O", scratch / "initrd", input=names, cwd=root)
    return scratch / "initrd"


def run(command, folders, cache, scratch, timeout_s):
    """Boot, run a command that can read these folders, and give its exit status and output."""
    missing = [p for tool, p in TOOLS.items() if not shutil.which(tool, path=_ENVIRONMENT["PATH"])]
    assert not missing, f"run: apt-get install {' '.join(missing)}"
    wanted = {Path(folder) for folder in ("/usr", sys.base_prefix, sys.prefix, *folders)}
    shares = sorted(folder for folder in wanted if wanted.isdisjoint(folder.parents))
    results = scratch / "results"
    results.mkdir()
    mounts, flags = [], ["-virtfs", f"local,path={results},mount_tag=results,security_model=none"]
    for tag, folder in enumerate(shares):
        options, path = "trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose", str(folder)
        mounts.append(shlex.join(["mkdir", "-p", path]))
        mounts.append(shlex.join(["mount", "-t", "9p", "-o", options, f"s{tag}", path]))
        flags += ["-virtfs", f"local,path={path},mount_tag=s{tag},security_model=none,readonly=on"]
    init = _INIT.format(mounts="\n".join(mounts), command=shlex.join(map(str, command)))
    parts = fetch_kernel(cache)
    console = call(
        "qemu-system-x86_64",
        *("-accel", "tcg", "-cpu", "max", "-m", 1024, "-nodefaults", "-nic", "none"),
        *("-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", parts / "vmlinuz", "-initrd", pack(parts, init, scratch)),
        *("-append", "console=ttyS0 quiet panic=-1 mitigations=off", *flags),
        stdin=subprocess.DEVNULL,
        timeout=timeout_s,
    )
    # QEMU exits with 0 whatever happened inside.
    assert (results / "status").exists(), console
    return int((results / "status").read_text()), console + (results / "log").read_text()
