import { copyFileSync, mkdirSync, readdirSync, renameSync, rmSync, statfsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { verify } from "../../hub/operations/verify.js";
import { startTestHub } from "../support/hub.js";
import { until } from "../support/services.js";
import { smallDisk } from "../support/small-disk.js";
import { noise } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { expectFailure } from "../support/transfers.js";
import { artifactOf, Client, digestOf, pausedBody } from "./client.js";
import { newHub, onEachBackEnd } from "./fixture.js";

const MIB = 1 << 20;

const upload = (client, bytes, body = bytes) =>
  client.outcome("POST", `/v2/a/b/blobs/uploads/?digest=${digestOf(bytes)}`, body);

/** Puts another folder, by default an empty one, in the place of a hub's storage. Returns what puts it back. */
function swapStorage(hub, other = tempDir()) {
  const folder = join(hub.location.data, "storage");
  renameSync(folder, `${folder}.unavailable`);
  renameSync(other, folder);
  return () => {
    renameSync(folder, other);
    renameSync(`${folder}.unavailable`, folder);
  };
}

async function hubOnSmallDisk(options) {
  const disk = await smallDisk(24);
  const hub = await startTestHub({ disk, ...options });
  return { disk, hub, admin: new Client(hub.url, hub.token) };
}

describe("a storage that is absent", () => {
  it("gives 503 for every use, takes no byte, and has lost nothing when it returns", async () => {
    const { disk, hub, admin } = await hubOnSmallDisk();
    await admin.pushArtifact("a/b", "v1", ["kept"]);
    const begun = await admin.beginUpload("a/b");
    await admin.ok("PATCH", begun, "chunk");
    const folder = join(hub.location.data, "storage");
    await disk.run("mount", "-t", "tmpfs", "empty", folder);
    const outcomes = [
      await upload(admin, "new"),
      await admin.outcome("PATCH", begun, "more"),
      await admin.outcome("PUT", `${begun}?digest=${digestOf("chunk")}`),
      await admin.outcome("GET", `/v2/a/b/blobs/${digestOf("kept")}`),
    ];
    expect(outcomes).toEqual(Array(4).fill("503 UNAVAILABLE"));
    expect((await admin.call("GET", "/readyz")).json).toMatchObject({ storage: false, database: true });
    expect(readdirSync(join(disk.home, "hub/storage"))).toEqual([]);

    await disk.run("umount", folder);
    await admin.ok("PUT", `${begun}?digest=${digestOf("chunk")}`);
    await admin.pull("a/b", "v1");
    expect([await upload(admin, "new"), await admin.outcome("GET", "/readyz")]).toEqual(["201", "200"]);
  });

  it("refuses an upload during which it went, or one that landed in its stand-in", async () => {
    const hub = await newHub();
    const paused = pausedBody(Buffer.from("be"), Buffer.from("fore"));
    const sending = upload(hub.admin, "before", paused.body);
    await until(async () => (await hub.objects()).length === 1);
    const putBack = swapStorage(hub);
    paused.resume();
    expect(await sending).toBe("503 UNAVAILABLE");
    putBack();

    // The stand-in passes the first check, as one does that comes just after it.
    const standIn = tempDir();
    copyFileSync(join(hub.location.data, "storage/hub-id"), join(standIn, "hub-id"));
    const putBackAgain = swapStorage(hub, standIn);
    const late = pausedBody(Buffer.from("af"), Buffer.from("ter"));
    const landing = upload(hub.admin, "after", late.body);
    await until(async () => (await hub.objects()).length === 1);
    mkdirSync(join(hub.location.data, "storage.unavailable/blobs", digestOf("after").slice(7, 9)));
    putBackAgain();
    late.resume();
    expect(await landing).toBe("503 UNAVAILABLE");
  });

  it("stops verification and collection, also if another hub's stands in its place", async () => {
    const [hub, other] = [await newHub(), await newHub()];
    await hub.admin.pushArtifact("a/b", "v1", ["kept"]);
    await other.admin.pushArtifact("a/b", "v1", ["theirs"]);
    for (const standIn of [tempDir(), join(other.location.data, "storage")]) {
      const putBack = swapStorage(hub, standIn);
      for (const run of [() => verify(hub.inner), () => hub.collect()])
        await expect(run()).rejects.toMatchObject({
          code: "FORKD_IO",
          hint: expect.stringMatching(/mounted/),
        });
      expect(await upload(hub.admin, "new")).toBe("503 UNAVAILABLE");
      putBack();
    }
    for (const { admin } of [hub, other]) await admin.pull("a/b", "v1");
  });

  it("acknowledges no write to a database file that has been replaced", async () => {
    const hub = await newHub();
    const path = join(hub.location.data, "hub.db");
    renameSync(path, `${path}.unavailable`);
    copyFileSync(`${path}.unavailable`, path);
    expect(await upload(hub.admin, "new")).toBe("503 UNAVAILABLE");
    expect((await hub.admin.call("GET", "/readyz")).json).toMatchObject({ database: false });
    renameSync(`${path}.unavailable`, path);
    expect(await upload(hub.admin, "new")).toBe("201");
  });
});

onEachBackEnd("a storage that was emptied", (backEnds) => {
  it("takes no push", async () => {
    const hub = await newHub(backEnds);
    await hub.tamper("hub-id", null);
    expect(await upload(hub.admin, "new")).toBe("503 UNAVAILABLE");
    expect(await hub.objects()).toEqual([]);
  });
});

describe("a full disk", () => {
  const freeBytes = ({ home }) => statfsSync(home).bavail * statfsSync(home).bsize;

  it("refuses pushes with 507, and lets deletions and collection make room", async () => {
    const { disk, hub, admin } = await hubOnSmallDisk();
    await admin.pushArtifact("a/b", "large", [noise("large", 6 * MIB)]);
    await admin.pushArtifact("a/c", "v1", ["small"]);
    await admin.pushArtifact("a/b", "kept", ["kept"]);
    const before = await hub.objects();
    expect(await upload(admin, noise("too large", 12 * MIB))).toBe("507 NO_SPACE");
    expect(await hub.objects()).toEqual(before);

    disk.fill();
    expect(await upload(admin, "new")).toBe("507 NO_SPACE");
    // Something else takes whatever becomes free.
    for (const path of ["/v2/a/b/manifests/large", "/api/v1/repositories/a/c"]) {
      disk.fill();
      await admin.ok("DELETE", path);
    }
    expect((await admin.putManifest("a/b", "v2", artifactOf([]))).outcome).toBe("507 NO_SPACE");
    await admin.pull("a/b", "kept");
    disk.fill();
    expect((await hub.run(["gc", "--grace", "0", "--json"])).json).toMatchObject({ blobs: 2 });
    expect(freeBytes(disk)).toBeGreaterThan(3 * MIB);
    await admin.pushArtifact("a/b", "v2", [noise("fits", MIB)]);
  });

  it("lets a stopped hub be cleared and started, and says so plainly if the reserve is gone", async () => {
    const env = { FORKD_HUB_ADMIN_TOKEN: "" };
    const { disk, hub } = await hubOnSmallDisk({ env });
    const { secret } = (await hub.run(["token", "create", "--scope", "admin", "--json"])).json;
    const admin = new Client(hub.url, secret);
    for (const tag of ["v1", "v2", "v3"]) await admin.pushArtifact("a/b", tag, [noise(tag, 3 * MIB)]);
    await hub.stop("SIGTERM");

    disk.fill();
    expect(await hub.run(["tag", "remove", "a/b:v1"])).toMatchObject({ code: 0 });
    disk.fill();
    expect((await hub.run(["gc", "--grace", "0", "--json"])).json).toMatchObject({ blobs: 1 });
    disk.fill();
    const again = await startTestHub({ place: hub.place, env });
    await new Client(again.url, secret).pull("a/b", "v2");
    await again.stop("SIGTERM");

    rmSync(join(disk.home, "hub/hub.db.reserve"));
    disk.fill();
    expectFailure(await hub.run(["gc"]), "FORKD_NO_SPACE", /hub\.db.*\n.*Free some space/);
  });
});
