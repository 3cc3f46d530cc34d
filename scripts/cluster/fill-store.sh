#!/bin/sh
# Writes the disk $3 with containerd's store, into which the node's own containerd has unpacked the images in $2. That
# takes seconds here, and many minutes in the node. $1 is the tar of its root. Run it in namespaces of its own.
set -e
root=$3.root
mkdir -p "$root"
mount -t tmpfs root "$root"
tar -xpf "$1" --exclude=./dev -C "$root"
mkdir "$root/dev" "$root/images"
mount --rbind /dev "$root/dev"
mount --bind "$2" "$root/images"
mount -t proc proc "$root/proc"
printf 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$root/etc/containerd/config.toml"

chroot "$root" sh -ec '
  containerd --log-level error &
  until [ -S /run/containerd/containerd.sock ]; do kill -0 $! && sleep 1 || exit; done
  export CONTAINERD_NAMESPACE=k8s.io
  for image in /images/*; do ctr images import "$image"; done
  ctr images tag registry.test/forkd:1 registry.test/forkd:2
  kill $! && wait'
PATH=$PATH:/usr/sbin mke2fs -q -t ext4 -L home -d "$root/var/lib/containerd" "$3.partial" 8G
mv "$3.partial" "$3"
umount --lazy "$root" && rmdir "$root"
