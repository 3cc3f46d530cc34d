import { beforeAll, expect, it } from "vitest";
import { fromImage } from "../../../runtime/bake/from-image.js";
import { snapshotDiff } from "../../../runtime/bake/snapshot-diff.js";
import { openEngine } from "../../support/guests.js";
import { describeWithPeers } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import { containerImage, PEERS, readFacts, SUBFOLDERS } from "./image.js";

describeWithPeers(PEERS, "a guest, like a container", () => {
  let engine;
  let child;
  const network = { mode: "none" };

  beforeAll(async () => {
    engine = await openEngine(tempDir());
    await fromImage(engine, containerImage(), { tag: "box", memoryMib: 192, network, profile: false });
    [child] = await engine.fork("box", { network });
  });

  async function shell(command, user) {
    const { stdout, stderr, exitCode } = await child.exec(["sh", "-ec", command], { user });
    expect({ exitCode, stderr: String(stderr) }).toEqual({ exitCode: 0, stderr: "" });
    return String(stdout).trim();
  }

  it("shows only the agent and the user's processes", async () => {
    const { stdout } = await child.exec(["ps", "-o", "args"]);
    expect(String(stdout)).toBe("COMMAND\nforkd-agent\nps -o args\n");
    expect(await shell("cat /proc/1/oom_score_adj /proc/self/oom_score_adj")).toBe("-1000\n0");
  });

  it("lets any user listen on port 80, ping, and open FUSE and tun", async () => {
    expect(await shell("rights")).toBe("port 80\nping\nfuse\ntun");
  });

  it.each([
    [undefined, "1000 1001 50 63 1001 /home/app"],
    ["1000", "1000 1001 50 63 1001 /home/app"],
    ["app:", "1000 1001 50 63 1001 /home/app"],
    ["app:extra", "1000 70 70 /home/app"],
    ["app:5", "1000 5 5 /home/app"],
    ["1000:staff", "1000 50 50 /home/app"],
    ["7", "7 0 0 /"],
    ["7:8", "7 8 8 /"],
    [":staff", "0 50 50 /root"],
    ["root:root", "0 0 0 /root"],
    ["big", "1000680000 0 0 /"],
    ["2000000000:2000000001", "2000000000 2000000001 2000000001 /"],
  ])("runs the user %s with the ids, groups and home %s", async (user, expected) => {
    const script = `while read -r key first rest; do case $key in
      Uid: | Gid:) printf '%s ' $first ;; Groups:) printf '%s ' $first $rest ;;
    esac; done </proc/self/status; echo $HOME`;
    expect(await shell(script, user)).toBe(expected);
  });

  it.each([
    ["app:absent", "the guest has no group absent"],
    ["4294967295", "4294967295 is too large for a user's or a group's id"],
  ])("refuses the user %s", async (user, message) => {
    expect(String((await child.exec(["true"], { user })).stderr)).toBe(`forkd: ${message}\n`);
  });

  it("adds subfolders to a folder of the image past ext4's count of 65,000", async () => {
    const last = SUBFOLDERS - 1;
    const script = `cd /many; mkdir a b c d e f g h i j; rmdir 0 ${last}; ls -d j 31337; stat -c %h .`;
    expect(await shell(script, "root")).toBe("31337\nj\n1");
  });

  it("runs a container over overlayfs, which differs from itself only as the manual says", async () => {
    const theirs = readFacts(
      await shell(
        `cd /bundle; mkdir upper work rootfs
        mount -t overlay -o lowerdir=/image,upperdir=upper,workdir=work overlay rootfs
        runc run test; cat upper/tmp/note; ls /image/tmp; umount rootfs`,
        "root",
      ),
    );
    expect(theirs.written).toEqual(["1", "in a container"]);

    // With no shell around it: busybox's ignores SIGQUIT, and passes that on to the last command of a -c.
    const ours = readFacts(String((await child.exec(["sh", "/facts"])).stdout));
    const lacking = (kind) => theirs[kind].filter((line) => !ours[kind].includes(line));
    expect(ours.home).toEqual(["/home/app", "/closed"]);
    expect(ours.ids).toHaveLength(7);
    expect(ours.ids).toContain("SigIgn: 0000000000000000");
    expect(theirs.dev).toContain("/dev/null 666 0 1:3");
    for (const kind of ["ids", "home", "links"]) expect(ours[kind]).toEqual(theirs[kind]);
    expect(lacking("limits")).toEqual(["Max open files 1024 1024 files"]);
    // runc hides /proc/kcore, and other parts of the kernel, behind mounts.
    expect(lacking("dev")).toEqual(["/dev/core 666 0 1:3"]);
    expect(lacking("mounts").filter((line) => !/^\/(proc|sys\/firmware)[ /]/.test(line))).toEqual([
      "/ overlay",
      "/dev tmpfs",
    ]);
  });

  it("loads modules on first use, and by its image's modprobe", async () => {
    const script = `truncate -s 1M /tmp/disk; losetup /dev/loop3 /tmp/disk
      blockdev --getsize64 /dev/loop3
      ip link add br0 type bridge; ip link add type veth; tunctl -t tap0 >/dev/null; echo $(ls /sys/class/net)
      modprobe ext4; modprobe iptable_filter; grep -o '^ip[a-z_]*' /proc/modules`;
    expect((await shell(script, "root")).split("\n")).toEqual([
      "1048576",
      "br0 eth0 lo tap0 veth0 veth1",
      "iptable_filter",
      "ip_tables",
    ]);
  });

  it("ends when it is powered off", async () => {
    await expect(child.exec(["poweroff", "-f"], { user: "root" })).rejects.toThrow(/powered off/);
  });

  it("is not baked if its Python dies", async () => {
    const command = "printf '#!/bin/sh\\necho no encodings >&2; exit 1' >/bin/python3; chmod +x /bin/python3";
    const [broken] = await engine.fork("box", { network });
    await broken.exec(["sh", "-c", command], { user: "root" });
    await broken.branch("broken");
    await expect(snapshotDiff(engine, "broken", { tag: "baked", network })).rejects.toMatchObject({
      code: "FORKD_STEP_FAILED",
      message: expect.stringMatching(/Python failed: .* exited with status 1.*\nno encodings$/),
    });
    expect(await engine.store.summarizeTag("baked")).toBeUndefined();
  });
});
