#!/usr/bin/env bash
# Makes a corpus that forkd's monitor had no part in, for `npm run bench -- --corpus OUT`.
#
#   bench/make-corpus/run.sh OUT [PACKAGE:MODULE ...]     default: python3-numpy:numpy python3-pandas:pandas
#
# Boots Debian under QEMU, then installs and imports each package in one long-lived Python.
# OUT/<stage>/ gets memory.bin (512 MiB), rootfs.ext4 (1 GiB), vmstate and snapshot.json as they
# stood after that stage; the first stage is "base". Every file is a full image, not a diff.
# The packages and all that they depend on must fit on that disk.
# Needs root on Debian 12, and: qemu-system-x86 mmdebstrap busybox-static cpio xz-utils e2fsprogs python3.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
out=$(realpath -m "${1:?usage: run.sh OUT [PACKAGE:MODULE ...]}"); shift
stages=("$@"); ((${#stages[@]})) || stages=(python3-numpy:numpy python3-pandas:pandas)
work=$(mktemp -d); trap 'rm -rf "$work"' EXIT; chmod 755 "$work"; cd "$work"; mkdir -p "$out"

kernel=$(apt-cache search --names-only '^linux-image-6\.[0-9.+a-z-]*-cloud-amd64-unsigned$' | cut -d' ' -f1 | sort -V | tail -1)
apt-get download -qq "$kernel" 2>/dev/null; dpkg -x linux-image-*.deb kernel

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' | sort -u | head -1)
WORK=$work STAGES="${stages[*]}" unshare --mount mmdebstrap --quiet --variant=essential --include=python3 \
  --dpkgopt='path-exclude=/usr/share/'{doc,man,locale}'/*' --customize-hook="$here/stage-hook.sh" \
  bookworm root "$mirror"
modules=("${stages[@]#*:}")
for module in "${modules[@]}"; do (cd root && xargs -d'\n' rm -f < "../$module.list"); done

cp "$here/stages.py" root/
mke2fs -q -t ext4 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 -d root rootfs.ext4 1G

mkdir -p initrd/{dev,root}; cp /bin/busybox initrd/
for module in virtio virtio_ring virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk; do
  file=$(find kernel -name "$module.ko*"); [ -z "$file" ] || { xz -dcf "$file" > "initrd/$module.ko"; load+="/busybox insmod /$module.ko; "; }
done
cat > initrd/init <<INIT
#!/busybox sh
/busybox mount -t devtmpfs dev /dev; $load
/busybox mount -t ext4 /dev/vda /root; /busybox mount -t devtmpfs dev /root/dev
PATH=/usr/bin:/bin exec /busybox switch_root /root /usr/bin/python3 /stages.py ${modules[*]}
INIT
chmod +x initrd/init; (cd initrd && find . | cpio -o -H newc --quiet) > initrd.cpio

python3 "$here/capture.py" "$out" kernel/boot/vmlinuz* "${modules[@]}"
