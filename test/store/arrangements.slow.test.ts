import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  chownSync,
  existsSync,
  linkSync,
  mkdirSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { accessTo, handOver } from "../../store/local/access.js";
import { CLI, forkd, forkdOk, startForkd } from "../support/cli.js";
import { clientEnv } from "../support/client-env.js";
import { startTestHub } from "../support/hub.js";
import { faultyFront, withBody } from "../support/servers.js";
import { until } from "../support/services.js";
import { smallDisk } from "../support/small-disk.js";
import { makeChain } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { expectFailure, newUser } from "../support/transfers.js";

const [ADA, BOB, TEAM] = [61001, 61002, 61000];

let hub;
let head;
beforeAll(async () => {
  hub = await startTestHub();
  const publisher = await newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
  const [base, next] = await makeChain(publisher.store, { tags: ["base", "head"] });
  head = next.snapshot;
  await publisher.push(base.snapshot, "demo/base");
  await publisher.push(head, "demo/head");
});

describe("several accounts", () => {
  const needsRoot = (skip) => {
    skip(process.getuid() !== 0, "only root can run commands as other accounts");
    skip(
      spawnSync(process.execPath, ["-e", "fs.statSync(process.argv[1])", CLI], { uid: ADA, gid: ADA })
        .status !== 0,
      "other accounts cannot read this checkout",
    );
  };
  const as = (uid) => ({ wrapper: ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, `--groups=${TEAM}`] });
  const notOf = (uid, folder) => String(execFileSync("find", [folder, "!", "-uid", String(uid)]));

  /** Ada's environment, with her store in its default place. */
  function adasHome() {
    const env = clientEnv({
      FORKD_HOME: "",
      XDG_DATA_HOME: "",
      FORKD_HUB_URL: hub.url,
      FORKD_HUB_TOKEN: hub.token,
    });
    chownSync(env.HOME, ADA, ADA);
    return {
      env,
      sudo: { ...env, SUDO_UID: String(ADA) },
      store: join(env.HOME, ".local/share/forkd/store"),
    };
  }

  async function usesAll(uid, env) {
    for (const args of [["pull", "demo/head", "--restore"], ["verify"], ["rmi", "demo/head"], ["prune"]])
      await forkdOk(args, env, as(uid));
  }

  it("what `sudo -E forkd` makes in a new home is the user's", async ({ skip }) => {
    needsRoot(skip);
    const { env, sudo } = adasHome();
    await forkdOk(["login"], sudo, { input: hub.token });
    await forkdOk(["pull", "demo/base", "--restore"], sudo);
    expect(notOf(ADA, env.HOME)).toBe("");
    await usesAll(ADA, { ...env, FORKD_HUB_TOKEN: "" });
  });

  it("the owner goes on with a pull of root's that was killed", async ({ skip }) => {
    needsRoot(skip);
    const { env, store } = adasHome();
    await forkdOk(["images"], env, as(ADA));
    const { digest } = head.links[1].data[0];
    const front = await faultyFront(
      hub.url,
      (req, res, forward) =>
        req.url.endsWith(digest) && forward(withBody(res, (body) => res.write(body.subarray(0, 1000)))),
    );
    const pull = startForkd(["pull", "demo/head", "--restore"], { ...env, FORKD_HUB_URL: front.url });
    const partial = join(store, "partial", digest.slice(7));
    await until(() => statSync(partial, { throwIfNoEntry: false })?.size === 1000);
    pull.kill("SIGKILL");
    await once(pull, "exit");
    await usesAll(ADA, env);
  });

  it("root mends what it left earlier, and gives away nothing that is only linked from the store", async ({
    skip,
  }) => {
    needsRoot(skip);
    const { env, store } = adasHome();
    await forkdOk(["pull", "demo/base"], env, as(ADA));
    chownSync(join(store, "locks/prune"), 0, 0);
    expectFailure(await forkd(["pull", "demo/head"], env, as(ADA)), "FORKD_IO", /sudo chown -R/);
    await forkdOk(["verify"], env, as(ADA));

    const roots = tempDir();
    for (const name of ["one", "two"]) writeFileSync(join(roots, name), "");
    symlinkSync(roots, join(store, "links/folder"));
    linkSync(join(roots, "two"), join(store, "links/file"));
    await forkdOk(["images"], env);
    expect(notOf(0, roots)).toBe("");
    await usesAll(ADA, env);
  });

  it("root gives away nothing behind a folder that the owner replaces with a symbolic link meanwhile", ({
    skip,
  }) => {
    skip(process.getuid() !== 0, "only root can give files away");
    const [home, roots] = [tempDir(), tempDir()];
    const [store, moved] = [join(home, "store"), join(home, "moved")];
    for (const folder of [moved, roots]) mkdirSync(join(folder, "links"), { recursive: true });
    writeFileSync(join(roots, "links/file"), "");
    chownSync(moved, ADA, ADA);
    symlinkSync(moved, store);
    const access = accessTo(store);

    symlinkSync(roots, join(moved, "tags"));
    handOver(join(store, "tags/links"), access);
    handOver(roots, access);
    rmSync(store);
    symlinkSync(roots, store);
    handOver(`${store}/`, access);
    expect(statSync(join(moved, "links")).uid).toBe(ADA);
    rmSync(moved, { recursive: true });
    symlinkSync(roots, moved);
    handOver(join(store, "links/file"), access);
    expect(notOf(0, roots)).toBe("");
  });

  it("another account is kept out, until the store is opened to its group", async ({ skip }) => {
    needsRoot(skip);
    const home = tempDir();
    chownSync(home, ADA, ADA);
    chmodSync(home, 0o755);
    const envs = [ADA, BOB].map((uid) => {
      const { env } = adasHome();
      chownSync(env.HOME, uid, uid);
      return { ...env, FORKD_HOME: home };
    });
    await forkdOk(["pull", "demo/base"], envs[0], as(ADA));
    expectFailure(await forkd(["images"], envs[1], as(BOB)), "FORKD_IO", /cannot be read by this account/);

    execFileSync("sh", ["-ec", `chgrp -R ${TEAM} store; chmod -R g=u store; chmod g+s store`], { cwd: home });
    await forkdOk(["pull", "demo/head", "--restore"], envs[1], as(BOB));
    await usesAll(ADA, envs[0]);
  });
});

describe("symbolic links and mounts", () => {
  const newReader = () => newUser(hub.url, { FORKD_HUB_TOKEN: hub.token });
  function relink(path, target) {
    rmSync(path, { recursive: true });
    symlinkSync(target, path);
  }

  it("a store may lie on another disk, whose space is then the one that counts, or is missed when it has gone", async () => {
    const [user, disk] = [await newReader(), await smallDisk(8)];
    const path = join(user.store.home, "store");
    mkdirSync(join(disk.home, "moved"));
    relink(path, join(disk.home, "moved"));
    await user.ok(["pull", "demo/base", "--restore"]);
    await user.ok(["prune"]);
    disk.fill(32768);
    expectFailure(await user.run(["pull", "demo/head"]), "FORKD_NO_SPACE", /store needs .* and has/);
    relink(path, join(disk.home, "unmounted"));
    expectFailure(
      await user.run(["images"]),
      "FORKD_IO",
      /symbolic link to .*unmounted, which does not exist/,
    );
  });

  it("one of its folders may not, and prune leaves other files that lie there", async () => {
    const [user, disk] = [await newReader(), await smallDisk(8)];
    writeFileSync(join(disk.home, "thesis"), "mine");
    relink(join(user.store.home, "store/restored"), disk.home);
    expectFailure(await user.run(["pull", "demo/base", "--restore"]), "FORKD_IO", /on one mount/);
    await user.ok(["prune"]);
    expect(existsSync(join(disk.home, "thesis"))).toBe(true);
  });

  it("prune takes no blob from a folder that another store links to as well", async () => {
    const [one, two, shared] = [await newReader(), await newReader(), join(tempDir(), "blobs")];
    await one.pull("demo/base");
    renameSync(join(one.store.home, "store/blobs"), shared);
    symlinkSync(shared, join(one.store.home, "store/blobs"));
    relink(join(two.store.home, "store/blobs"), shared);
    expectFailure(await two.run(["prune"]), "FORKD_IO", /another store may need/);
    await one.ok(["verify"]);
  });
});
