#!/bin/sh -e
# A hook of mmdebstrap. For each stage, it makes a tar of the files that its package adds to the stage before.
cd "$1"; list() { find usr etc ! -type d | sort; }
list > "$WORK/before"; cp "$WORK/before" "$WORK/base.list"
for stage in $STAGES; do
  APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get -qq -y -oDPkg::Chroot-Directory="$1" install "${stage%:*}" >/dev/null
  list > "$WORK/after"; comm -13 "$WORK/before" "$WORK/after" > "$WORK/${stage#*:}.list"
  tar cf "$WORK/${stage#*:}.tar" -T "$WORK/${stage#*:}.list"; mv "$WORK/after" "$WORK/before"
done
