"""Boots the guest under QEMU, and saves its memory, disk and state whenever it reports a stage."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MACHINE = """
    -M q35,memory-backend=ram -accel tcg -cpu max,-la57 -m 512
    -object memory-backend-file,id=ram,size=512M,mem-path=memory.bin,share=on
    -nodefaults -nographic -serial stdio -no-reboot -qmp unix:qmp,server,nowait -initrd initrd.cpio
"""


class Qmp:
    def __init__(self, path: str) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(path)
        self._stream = connection.makefile("rw")
        self._stream.readline()
        self.ask("qmp_capabilities")

    def ask(self, command: str, **arguments: Any) -> Any:
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._stream, flush=True)
        while "event" in (reply := json.loads(self._stream.readline())):
            pass
        return reply["return"]


def boot(kernel: str, modules: list[str]) -> subprocess.Popen[bytes]:
    machine = MACHINE.split()
    machine += ["-kernel", kernel, "-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    for drive in ["rootfs.ext4", *(f"{module}.tar" for module in modules)]:
        machine += ["-drive", f"file={drive},format=raw,if=virtio"]
    return subprocess.Popen(["qemu-system-x86_64", *machine], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def save(qmp: Qmp, folder: Path) -> None:
    """Leaves the guest stopped."""
    folder.mkdir(exist_ok=True)
    qmp.ask("stop")
    qmp.ask("migrate", uri="exec:cat > vmstate")
    while (status := qmp.ask("query-migrate")["status"]) != "completed":
        if status == "failed":
            sys.exit("QEMU could not save the guest's state.")
        time.sleep(0.1)
    subprocess.run(["cp", "--sparse=always", "memory.bin", "rootfs.ext4", "vmstate", folder], check=True)
    files = {"vmstate": "vmstate", "memory": "memory.bin", "volumes": []}
    (folder / "snapshot.json").write_text(json.dumps(files))


def capture_stages(qemu: subprocess.Popen[bytes], out: Path, last: str) -> None:
    assert qemu.stdin and qemu.stdout
    qmp = None
    console = []
    for line in qemu.stdout:
        console.append(line)
        if b"STAGE " not in line:
            continue
        if qmp is None:
            qmp = Qmp("qmp")
            # Memory is a file already, so the saved state leaves it out.
            ignore_memory = {"capability": "x-ignore-shared", "state": True}
            qmp.ask("migrate-set-capabilities", capabilities=[ignore_memory])
        stage = line.split()[-1].decode()
        save(qmp, out / stage)
        print(out / stage, flush=True)
        if stage == last:
            return
        qmp.ask("cont")
        qemu.stdin.write(b"\n")
        qemu.stdin.flush()
    sys.exit("The guest stopped early:\n" + b"".join(console[-30:]).decode(errors="replace"))


if __name__ == "__main__":
    out, kernel, *modules = sys.argv[1:]
    qemu = boot(kernel, modules)
    try:
        capture_stages(qemu, Path(out), modules[-1])
    finally:
        qemu.kill()
