#!/bin/sh
# Installs Debian packages as root, starting no service and leaving none enabled.
#   apt-install.sh "REQUIRED PACKAGES" "OPTIONAL PACKAGES" "SERVICES"
set -u
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 LC_ALL=C
policy=/usr/sbin/policy-rc.d
kept=$policy.before-forkd
mark='# forkd set-up: start no service'

# A run that was killed may have left its policy in place.
restore() {
  if grep -qsxF "$mark" $policy; then rm $policy; fi
  if [ -e $kept ] || [ -L $kept ]; then mv $kept $policy; fi
}
restore
trap restore EXIT
trap 'exit 1' HUP INT TERM
if [ -e $policy ] || [ -L $policy ]; then mv $policy $kept; fi
printf '#!/bin/sh\n%s\nexit 101\n' "$mark" >$policy && chmod 755 $policy || exit

apt() { apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0 "$@"; }
install() { apt install --no-install-recommends --no-remove "$@" >/dev/null; }

# One broken source fails the update, though the others may serve.
apt update
if [ -n "$1" ]; then install $1 || exit; fi
for package in $2; do
  # Ubuntu's chromium is no real package, and its stand-in would bring snapd.
  if apt-cache policy "$package" | grep -q 'Candidate: [0-9]'; then install "$package"; fi
done
if command -v systemctl >/dev/null; then
  for service in $3; do systemctl --quiet disable "$service" 2>/dev/null; done
fi
exit 0
