import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { findPeer } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import { file, folder, header, layoutOf, symlink, tar } from "../image/support.js";

export const PEERS = ["busybox", "runc", "g++"];
export const SUBFOLDERS = 64_995;

const PASSWD = `root:x:0:0::/root:/bin/sh
app:x:1000:1001::/home/app:/bin/sh
big:x:1000680000:0:::/bin/sh
`;
const GROUP = "root:x:0:\napp:x:1001:app\nstaff:x:50:other,app\r\naudio:x:63:app\nextra:x:70:\n";

/** Prints what a process has, under a heading for each kind of fact. */
const FACTS = `
echo '# ids'; grep -E '^(Uid|Gid|Groups|Umask|SigBlk|SigIgn|CapEff)' /proc/self/status
echo '# home'; echo "$HOME"; pwd -P
echo '# limits'; cat /proc/self/limits
echo '# mounts'; cut -d ' ' -f 2,3 /proc/self/mounts
echo '# dev'; stat -L -c '%n %a %u %t:%T' /dev/* 2>/dev/null | grep -v -e ^/dev/std -e ^/dev/fd
echo '# links'; for link in fd stdin stdout stderr core; do readlink /dev/$link; done
`;

/** busybox pings only with a raw socket. */
const RIGHTS = `
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
static void report(const char* what, int result) { printf(result < 0 ? "%s: %m\\n" : "%s\\n", what); }
int main() {
  sockaddr_in address{AF_INET, htons(80)};
  report("port 80", bind(socket(AF_INET, SOCK_STREAM, 0), (sockaddr*)&address, sizeof address));
  report("ping", socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP));
  report("fuse", open("/dev/fuse", O_RDWR));
  report("tun", open("/dev/net/tun", O_RDWR));
}`;

const program = (name, data) => file(name, data, { mode: 0o755 });

/** runc's own default, for the user and folder that the image names. */
function runcConfig() {
  const bundle = tempDir();
  execFileSync(findPeer("runc"), ["spec", "--bundle", bundle]);
  const config = JSON.parse(readFileSync(join(bundle, "config.json"), "utf8"));
  const user = { uid: 1000, gid: 1001, additionalGids: [1001, 50, 63] };
  const args = ["sh", "-c", "sh /facts; echo '# written'; echo in a container >/tmp/note; echo $$"];
  Object.assign(config.process, { terminal: false, user, cwd: "/closed", args });
  config.root.readonly = false;
  return JSON.stringify(config);
}

/** busybox as the user `app`, with a copy of itself in /image for runc, and a folder that is nearly full. */
export function containerImage() {
  const busybox = findPeer("busybox");
  const applets = String(execFileSync(busybox, ["--list"])).match(/\S+/g);
  const system = [
    program("bin/busybox", readFileSync(busybox)),
    ...applets.filter((name) => name !== "busybox").map((name) => symlink(`bin/${name}`, "busybox")),
    file("etc/passwd", PASSWD),
    file("etc/group", GROUP),
    file("facts", FACTS),
    folder("closed", { mode: 0o700 }),
    folder("tmp", { mode: 0o1777 }),
  ];
  const rights = join(tempDir(), "rights");
  execFileSync(findPeer("g++"), ["-xc++", "-static", "-s", "-o", rights, "-"], { input: RIGHTS });
  const libraries = String(execFileSync("ldd", [findPeer("runc")])).match(/\/\S+/g);
  const tools = [
    program("bin/rights", readFileSync(rights)),
    program("bin/runc", readFileSync(findPeer("runc"))),
    ...libraries.map((path) => program(path.slice(1), readFileSync(path))),
    file("bundle/config.json", runcConfig()),
    ...system.map((entry) => ({ ...entry, name: `image/${entry.name}` })),
  ];
  const many = Array.from({ length: SUBFOLDERS }, (_, n) => header(folder(`many/${n}`)));
  return layoutOf([[...system, ...tools], Buffer.concat([...many, tar([])])], {
    config: { User: "app", WorkingDir: "/closed" },
  });
}

/** The lines under each heading of what /facts printed. */
export function readFacts(text) {
  const sections = text.split(/^# /m).slice(1);
  return Object.fromEntries(
    sections.map((section) => {
      const [heading, ...lines] = section.trim().split("\n");
      return [heading, lines.map((line) => line.replace(/\s+/g, " ").trim())];
    }),
  );
}
