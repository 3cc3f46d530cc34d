// The shell scripts that a template's build runs in its guest. What a user wrote reaches them only as an argument.

import { ACCOUNT } from "../account.js";

/** $1 is the name. Not every image has `useradd` or `adduser`. */
const ADD_USER = `add_user() {
  id -u "$1" >/dev/null 2>&1 && return
  number=1000
  while grep -qs "^[^:]*:[^:]*:$number:" /etc/passwd /etc/group; do number=$((number + 1)); done
  echo "$1:*:$number:$number::/home/$1:$(command -v bash || echo /bin/sh)" >>/etc/passwd
  echo "$1:x:$number:" >>/etc/group
  mkdir -p "/home/$1"
  if [ -d /etc/skel ]; then cp -R /etc/skel/. "/home/$1"; fi
  chown -R "$number:$number" "/home/$1"
}`;

/** What E2B adds to every image. The clients' own checks for readiness call curl, pgrep and ss. */
const PREPARE_IMAGE = `${ADD_USER}
for pair in bash:bash curl:curl git:git pgrep:procps ss:iproute2 sudo:sudo; do
  command -v "\${pair%:*}" >/dev/null || missing="$missing \${pair#*:}"
done
install() {
  if command -v apt-get >/dev/null; then
    apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates "$@"
  elif command -v apk >/dev/null; then apk add --no-cache "$@"
  else false; fi
}
[ -z "$missing" ] || install $missing || echo "Warning: the image lacks$missing, and they could not be installed"
set -e
add_user ${ACCOUNT}
mkdir -p /etc/sudoers.d /usr/local
echo '${ACCOUNT} ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/${ACCOUNT}
find /usr/local -maxdepth 4 -type d -exec chown ${ACCOUNT} {} +`;

/** Bash if there is one, as a login shell. Debian's profile would drop the PATH that the template has set. */
const LOGIN_SHELL = `exec "$(command -v bash || echo /bin/sh)" -l -c 'PATH=$1:$PATH; shift; '"$0" sh "$PATH"`;

export const prepareImage = ["/bin/sh", "-c", PREPARE_IMAGE];

export function addUser(name: string): string[] {
  return ["/bin/sh", "-c", `${ADD_USER}\nadd_user "$0"`, name];
}

export function inShell(command: string): string[] {
  return ["/bin/sh", "-c", LOGIN_SHELL, command];
}
