#!/bin/sh
# Runs inside the new root. Rebuilds the packages in /tmp/stages/*/ so that a slow guest installs them
# quickly: uncompressed, without manuals or test suites, and byte-compiled by the guest's own Python.
set -eu
export PYTHONDONTWRITEBYTECODE=1
cd /tmp/stages
rm -rf ./*/partial ./*/lock
for deb in numpy/*.deb; do rm -f "pandas/${deb#*/}"; done

for deb in ./*/*.deb; do
  name=$(dpkg-deb --field "$deb" Package)
  dpkg-deb --raw-extract "$deb" tree
  rm -rf "$deb" tree/usr/share/man tree/usr/share/locale tree/usr/share/lintian
  if [ -d tree/usr/share/doc ]; then find tree/usr/share/doc ! -type d ! -name copyright -path '*/doc/*/*' -delete; fi
  if [ -d tree/usr/lib/python3 ]; then
    find tree/usr/lib/python3 -type d -name tests -prune -exec rm -r {} +
    # dpkg keeps the sources' times, so these .pyc files stay valid in the guest.
    python3 -m compileall -q -s tree -p / --invalidation-mode timestamp tree/usr/lib/python3
    # With nothing left to compile, py3compile would still cost the guest seconds for each package.
    if [ -f tree/DEBIAN/postinst ]; then sed -i 's/^\([[:space:]]*\)py3compile .*/\1:/' tree/DEBIAN/postinst; fi
  fi
  (cd tree && find . -path ./DEBIAN -prune -o -type f -printf '%P\0' | sort -z | xargs -0r md5sum >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Znone --build tree "${deb%/*}/$name.deb" >/dev/null
  rm -r tree
done
