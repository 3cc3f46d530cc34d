import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { clientEnv } from "../support/client-env.js";
import { startDockerRegistry } from "../support/docker-registry.js";
import { describeWithPeers, findPeer } from "../support/peers.js";
import { makeCertificates } from "../support/servers.js";
import { fingerprints, makeChain, noise, readFolder, writeFolder } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { newUser } from "../support/transfers.js";
import { newHub } from "./fixture.js";

const PASSWORD = "a long password";
const PEERS = ["oras", "crane", "skopeo", "docker-registry", "openssl"];

/** Outside clients for one new user, who has no login yet. Each gives its stdout. */
function newTools() {
  const env = clientEnv();
  Object.assign(env, {
    DOCKER_CONFIG: join(env.HOME, ".docker"),
    REGISTRY_AUTH_FILE: join(env.HOME, "auth.json"),
  });
  const tool =
    (name, ...always) =>
    async (line, { input, cwd } = {}) => {
      const running = promisify(execFile)(findPeer(name), [...always, ...line.split(" ")], { env, cwd });
      running.child.stdin.on("error", () => {}).end(input);
      return (await running).stdout.trim();
    };
  return { oras: tool("oras"), crane: tool("crane"), skopeo: tool("skopeo", "--insecure-policy") };
}

const SETUPS = [
  ["a directory and SQLite", [], {}, {}],
  [
    "MinIO and PostgreSQL, with redirects",
    ["minio", "postgres"],
    { s3: true, postgres: true },
    { redirectDownloads: true },
  ],
];

for (const [title, peers, backEnds, options] of SETUPS) {
  describeWithPeers([...PEERS, ...peers], `outside clients, on ${title}`, () => {
    let hub;
    let alice;
    let at;
    beforeAll(async () => {
      hub = await newHub(backEnds, options);
      alice = await hub.user("alice", {}, { password: PASSWORD });
      at = `${hub.host}/alice`;
    });

    it("oras logs in, pushes, attaches, discovers, copies, pulls and deletes", async () => {
      const { oras } = newTools();
      const files = { "model.bin": noise("oras", 3 << 20), "note.txt": Buffer.from("signed") };
      const cwd = writeFolder(files);
      const login = `login --plain-http ${hub.host} -u alice --password-stdin`;
      await expect(oras(`push --plain-http ${at}/model:v1 model.bin`, { cwd })).rejects.toThrow(
        /unauthorized/i,
      );
      await expect(oras(login, { input: "wrong password" })).rejects.toThrow(/password is wrong/);
      await oras(login, { input: PASSWORD });
      await oras(`push --plain-http ${at}/model:v1 model.bin note.txt`, { cwd });
      await oras(`attach --plain-http --artifact-type example/note ${at}/model:v1 note.txt`, { cwd });
      await oras(`cp -r --from-plain-http --to-plain-http ${at}/model:v1 ${at}/copy:v2`);
      expect(await oras(`discover --plain-http --format json ${at}/copy:v2`)).toContain("example/note");
      // A client that found no referrers API would have added a tag of its own.
      expect(await oras(`repo tags --plain-http ${at}/copy`)).toBe("v2");
      await oras(`manifest delete --plain-http --force ${at}/model:v1`);
      await hub.collect();
      const out = tempDir();
      await oras(`pull --plain-http ${at}/copy:v2 -o ${out}`);
      expect(fingerprints(readFolder(out))).toEqual(fingerprints(files));
      await expect(oras(`push --plain-http ${hub.host}/bob/x:v1 note.txt`, { cwd })).rejects.toThrow(
        /denied/i,
      );
    });

    it("crane and skopeo log in, and push, copy and pull images and indexes", async () => {
      const { crane, skopeo } = newTools();
      const cwd = writeFolder({ file: noise("crane", 9 << 20) });
      await promisify(execFile)("tar", ["cf", "layer.tar", "file"], { cwd });
      await crane(`auth login ${hub.host} -u alice --password-stdin`, { input: alice.token });
      await crane(`append --oci-empty-base -f layer.tar -t ${at}/image:v1`, { cwd });
      await crane(`index append -m ${at}/image:v1 -t ${at}/image:all`);
      await crane(`copy ${at}/image:all ${at}/mirror:all`);
      await crane(`validate --remote ${at}/image:v1`);
      expect(await crane(`ls ${at}/image`)).toBe("all\nv1");
      expect(await crane(`catalog ${hub.host}`)).toContain("alice/mirror");

      const plain = "--src-tls-verify=false --dest-tls-verify=false";
      await skopeo(`login --tls-verify=false -u alice --password-stdin ${hub.host}`, { input: PASSWORD });
      await skopeo(`copy ${plain} --all docker://${at}/mirror:all docker://${at}/again:all`);
      expect(JSON.parse(await crane(`manifest ${at}/again:all`)).manifests).toMatchObject([
        { digest: await crane(`digest ${at}/image:v1`) },
      ]);
      await skopeo(`copy ${plain} docker://${at}/image:v1 oci:${cwd}/layout:v1`);
      await skopeo(`copy ${plain} oci:${cwd}/layout:v1 docker://${at}/oci:v1`);
      expect((await alice.api("GET", "/repositories/alice/oci")).latest.kind).toBe("image");

      const visitor = newTools();
      await expect(visitor.crane(`pull ${at}/oci:v1 out.tar`, { cwd })).rejects.toThrow(/UNAUTHORIZED/);
      await alice.api("PATCH", "/repositories/alice/oci", { visibility: "public" });
      await visitor.crane(`export ${at}/oci:v1 out.tar`, { cwd });
      expect(readFileSync(join(cwd, "out.tar")).includes(readFileSync(join(cwd, "file")))).toBe(true);
      await visitor.skopeo(`inspect --tls-verify=false docker://${at}/oci:v1`);
      await skopeo(`delete --tls-verify=false docker://${at}/oci:v1`);
      expect(await alice.tags("alice/oci")).toEqual([]);
    });

    it("a snapshot goes by crane to docker-registry and by skopeo and oras back, and restores from each", async () => {
      const { crane, skopeo, oras } = newTools();
      const registry = await startDockerRegistry();
      try {
        const author = await newUser(hub.url, { FORKD_HUB_TOKEN: alice.token });
        const [, , { snapshot, files }] = await makeChain(author.store);
        await author.push(snapshot, "alice/pandas:v1");
        await crane(`auth login ${hub.host} -u alice --password-stdin`, { input: alice.token });
        const mirror = `${registry.host}/mirror/pandas:v1`;
        await crane(`copy ${at}/pandas:v1 ${mirror}`);
        await skopeo(
          `copy --src-tls-verify=false --dest-tls-verify=false --dest-creds alice:${alice.token} docker://${mirror} docker://${at}/by-skopeo:v1`,
        );
        await oras(`cp --from-plain-http --to-plain-http ${mirror} ${at}/by-oras:v1`);
        for (const name of ["by-skopeo", "by-oras"]) {
          const info = await alice.api("GET", `/repositories/alice/${name}/-/snapshots/v1`);
          expect([info.digest, info.links.length]).toEqual([snapshot.digest, 3]);
        }
        for (const reference of [mirror, "alice/by-skopeo:v1"]) {
          const reader = await newUser(hub.url, { FORKD_HUB_TOKEN: alice.token });
          await reader.ok(["pull", reference, "--tag", "pandas", "--restore"]);
          expect(await reader.exported("pandas")).toEqual(fingerprints(files));
        }
      } finally {
        await registry.stop();
      }
    });
  });
}

describeWithPeers(PEERS, "outside clients over TLS", () => {
  it("oras trusts the hub's certificate, and logs in with the admin token", async () => {
    const { ca, certificate, key } = makeCertificates();
    const hub = await newHub({}, { tls: { cert: certificate, key } });
    const { oras } = newTools();
    await oras(`login --ca-file ${ca} ${hub.host} -u admin --password-stdin`, { input: hub.adminToken });
    await oras(`push --ca-file ${ca} ${hub.host}/library/x:v1 file`, { cwd: writeFolder({ file: "x" }) });
    expect(await oras(`repo tags --ca-file ${ca} ${hub.host}/library/x`)).toBe("v1");
  });
});
