import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { blobsOf } from "../../../schemas/manifest.js";
import { parseReference } from "../../../schemas/reference.js";
import { readRecipients } from "../../../store/encrypt/keys.js";
import { unpack } from "../../../store/index.js";
import { cameEncrypted } from "../../../store/local/came-encrypted.js";
import { writePolicy } from "../../../store/sign/policy.js";
import { signRemote } from "../../../store/sign/sign.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { faultyFront, serve } from "../../support/servers.js";
import { addSnapshot, flipByte, noise, TEST_PLATFORM } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { bytesOf, expectFailure, newUser } from "../../support/transfers.js";
import { letters } from "./planted.js";

describeWithPeers(["age", "age-keygen", "minio", "zstd"], "encryption", () => {
  const folder = tempDir();
  const identity = (name) => join(folder, name);
  const peer = (name, args, input) =>
    execFileSync(findPeer(name), args, { input, stdio: "pipe", maxBuffer: 1 << 26 });
  const recipientOf = (name) => String(peer("age-keygen", ["-y", identity(name)])).trim();
  const member = (more) => newUser(hub.url, { FORKD_HUB_TOKEN: hub.token, ...more });
  let hub;

  beforeAll(async () => {
    hub = await startTestHub({ s3: true });
    for (const name of ["ann", "eve"]) peer("age-keygen", ["-o", identity(name)]);
    await (await member()).ok(["keys", "encryption", identity("bob")]);
  });

  /** A base, and over it a link with a planted string in its memory, its disk and its recipe. */
  async function publisher(seed) {
    const user = await member();
    const planted = letters(seed, 40);
    const pages = (name, text = "") =>
      Buffer.concat([noise(seed + name, 1 << 17), Buffer.alloc(4096, `${text} `)]);
    const base = await addSnapshot(user.store, { files: { "memory.bin": pages("base") }, tag: "base" });
    const app = await addSnapshot(user.store, {
      files: { "memory.bin": pages("memory", planted), "rootfs.ext4": pages("disk", planted) },
      recipe: [{ kind: "exec", command: planted }],
      platform: TEST_PLATFORM,
      parent: base,
      tag: "app",
    });
    return { ...user, base, app, planted };
  }

  async function bucket() {
    const read = async ({ key }) => {
      const { Body } = await hub.minio.client.getObject({ Bucket: hub.bucket, Key: `hub/${key}` });
      return Buffer.from(await Body.transformToByteArray());
    };
    return Promise.all((await hub.objects()).map(read));
  }
  const expanded = (bytes) =>
    bytes.toString("hex", 0, 4) === "28b52ffd" ? peer("zstd", ["-d"], bytes) : bytes;
  const holding = async (text) =>
    (await bucket()).filter((bytes) => bytes.includes(text) || expanded(bytes).includes(text));

  it("uploads only the private link, as age files, and nothing the second time", async () => {
    const author = await publisher("main");
    await author.push(author.base, "demo/base", { isPublic: true });
    const push = [
      "push",
      "demo/app",
      "--public",
      "--recipient",
      recipientOf("ann"),
      "--recipient",
      recipientOf("bob"),
    ];
    const first = await author.json(push);
    const own = bytesOf(author.app.links[1]);
    expect(first).toMatchObject({ encrypted: true, reused_bytes: bytesOf(author.base.links[0]) });
    expect(first.uploaded_bytes - own).toBeGreaterThan(0);
    expect(first.uploaded_bytes - own).toBeLessThan(8192);
    await author.store.prune();
    expect(await author.json(push)).toMatchObject({ digest: first.digest, uploaded_bytes: 0 });

    expect(await holding(author.planted)).toEqual([]);
    const manifest = await (await fetch(`${hub.url}/v2/demo/app/manifests/latest`)).text();
    expect(manifest).not.toMatch(new RegExp(`${author.app.links[1].id}|annotations`));
    const sealed = (await bucket()).filter((bytes) => bytes.includes("age-encryption.org/v1"));
    const opened = sealed.map((bytes) => peer("age", ["-d", "-i", identity("bob")], bytes));
    for (const { digest } of blobsOf({ links: [author.app.links[1]] }))
      expect(opened.some((bytes) => bytes.equals(readFileSync(author.store.blobs.path(digest))))).toBe(true);

    const { privateKey, publicKey } = generateKeyPairSync("ed25519");
    await signRemote(author.store, parseReference("demo/app"), privateKey, { env: author.env });
    const page = await (await fetch(`${hub.url}/r/demo/app/-/snapshots/latest`)).text();
    expect(page).toMatch(/is encrypted.*Signed by/s);
    for (const html of [page, await (await fetch(`${hub.url}/r/demo/app`)).text()])
      expect(html).toContain(`forkd pull ${hub.host}/demo/app:latest`);
    const [found] = (await author.json(["search", "demo", "app"])).repositories;
    expect(found.latest).toMatchObject({
      kind: "encrypted",
      bytes: first.uploaded_bytes + first.reused_bytes,
    });
    expectFailure(await author.run(["snapshot-info", "demo/app"]), "FORKD_CANNOT_DECRYPT", /is encrypted/);

    const user = await newUser(hub.url);
    await writePolicy(user.env, [{ namespace: "*", keys: [publicKey], allowUnsigned: false }]);
    expectFailure(await user.run(["pull", "demo/app"]), "FORKD_CANNOT_DECRYPT", /needs an age identity/);
    const wrong = await user.run(["pull", "demo/app", "--identity", identity("eve")]);
    expectFailure(wrong, "FORKD_CANNOT_DECRYPT", /encrypted, and not to any identity in .*eve/);
    expect(await user.tags()).toEqual([]);
    const pulled = await user.ok(["pull", "demo/app", "--tag", "app", "--restore"], {
      FORKD_IDENTITY: identity("ann"),
    });
    expect(pulled.stderr).not.toMatch(/warning/i);
    expect(await user.exported("app")).toEqual(await author.exported("app"));

    // The search does see it in a plain push: in the index, and in the page that disk and memory share.
    await author.push(author.app, "demo/plain");
    expect(await holding(author.planted)).toHaveLength(2);
  });

  it("encrypts a base that is only private, or that a hub merely claims is public", async () => {
    const author = await publisher("claims");
    const encryption = { recipients: [recipientOf("ann")] };
    const front = await faultyFront(hub.url, (req, res) => {
      if (!req.url.endsWith("/exposure")) return false;
      res.writeHead(200, { "content-type": "application/json", "forkd-hub": "1" });
      res.end(
        JSON.stringify({ links: [{ id: author.base.links[0].id, public: true, private_repositories: [] }] }),
      );
    });
    await author.push(author.app, "demo/claims", { encryption, hub: front.url });
    expect(front.seen("POST", "exposure")).toHaveLength(1);
    expect(await holding(author.planted)).toEqual([]);
    await author.push(author.base, "demo/private-base");
    await author.push(author.app, "demo/claims:2", { encryption });
    const headers = { authorization: `Bearer ${hub.token}` };
    const { layers } = await (await fetch(`${hub.url}/v2/demo/claims/manifests/2`, { headers })).json();
    expect(layers.filter(({ mediaType }) => !mediaType.endsWith("+age"))).toEqual([]);
  });

  it("warns that it cannot hide a snapshot that is public already", async () => {
    const author = await publisher("open");
    await author.push(author.base, "demo/open", { isPublic: true });
    const notices = async (snapshot) => {
      const messages = [];
      const encryption = { recipients: [recipientOf("ann")] };
      await author.push(snapshot, "demo/hidden", {
        encryption,
        onProgress: ({ message }) => messages.push(message),
      });
      return messages.filter(Boolean);
    };
    expect(await notices(author.base)).toEqual([expect.stringContaining("encrypting hides none of it")]);
    expect(await notices(author.app)).toEqual([]);
  });

  it("takes a passphrase, and makes a damaged ciphertext again", async () => {
    const author = await publisher("passphrase");
    const push = (passphrase) => author.push(author.app, "demo/passphrase", { encryption: { passphrase } });
    const { digest } = await push("one");
    expect(await push("one")).toMatchObject({ digest, uploadedBytes: 0 });
    const links = join(author.store.home, "store/links");
    const hex = author.app.links[1].index.digest.slice(7);
    flipByte(
      join(
        links,
        readdirSync(links).find((name) => name.startsWith(`${hex}.age-`)),
      ),
    );
    expect((await push("two")).uploadedBytes).toBeLessThan(8192);
    expect(await holding(author.planted)).toEqual([]);

    const user = await member();
    await expect(user.pull("demo/passphrase", { passphrase: "one" })).rejects.toThrow(/passphrase is wrong/);
    expect((await user.pull("demo/passphrase", { passphrase: "two" })).snapshot.digest).toBe(
      author.app.digest,
    );
  });

  it("refuses to encrypt a blob that has rotted", async () => {
    const author = await publisher("rot");
    flipByte(author.store.blobs.path(author.app.links[1].data[0].digest));
    const pushing = author.push(author.app, "demo/rot", { encryption: { recipients: [recipientOf("ann")] } });
    await expect(pushing).rejects.toMatchObject({ code: "FORKD_CORRUPT" });
  });

  it("packs into one age file, and reads one that age made", async () => {
    const [author, user] = [await publisher("pack"), await member()];
    const pack = ["pack", "--tag", "app", "-o", tempDir()];
    const { path } = await author.json([...pack, "--encrypt", "--recipient", recipientOf("ann")]);
    const plain = peer("age", ["-d", "-i", identity("ann"), path]);
    expect(plain.equals(readFileSync((await author.json(pack)).path))).toBe(true);
    expectFailure(
      await user.run(["unpack", path, "--identity", identity("eve")]),
      "FORKD_CANNOT_DECRYPT",
      /not to any/,
    );
    const options = { identityFiles: [identity("ann")], env: user.env };
    truncateSync(path, statSync(path).size - 1);
    await expect(unpack(user.store, path, options)).rejects.toMatchObject({ code: "FORKD_CORRUPT" });
    expect(await user.tags()).toEqual([]);
    writeFileSync(path, peer("age", ["-r", recipientOf("ann")], plain));
    expect((await unpack(user.store, path, options)).snapshot.digest).toBe(author.app.digest);
    // A fleet goes by this when it sends a sandbox to its hub.
    const compacted = await user.store.compact(author.app, { tag: "compacted" });
    const snapshots = [author.base, author.app, compacted];
    expect(snapshots.map((each) => cameEncrypted(user.store.home, each))).toEqual([false, true, true]);

    const passphrase = { FORKD_PASSPHRASE: "three words here" };
    expect((await author.run([...pack, "--encrypt"])).code).toBe(2);
    await author.ok([...pack, "--encrypt"], passphrase);
    expect((await user.ok(["unpack", path, "--tag", "again"], passphrase)).stderr).not.toMatch(/warning/i);
  });

  it("encrypts a pack that is pushed to a URL", async () => {
    let stored;
    const bucket = await serve(async (req, res) => {
      if (req.method === "PUT") stored = Buffer.concat(await req.toArray());
      res.writeHead(req.url === "/pack" && stored ? 200 : 404).end(req.method === "GET" ? stored : undefined);
    });
    const [author, user, url] = [await publisher("url"), await member(), `${bucket.url}/pack`];
    await author.ok(["push", "--tag", "app", url, "--recipient", recipientOf("ann")]);
    expect(stored.toString("latin1", 0, 21)).toBe("age-encryption.org/v1");
    expect((await user.pull(url, { identityFiles: [identity("ann")] })).snapshot.digest).toBe(
      author.app.digest,
    );
  });

  it("reads recipients as editors save them, and never echoes an identity given as one", async () => {
    const [path, recipient] = [join(tempDir(), "team"), recipientOf("ann")];
    writeFileSync(path, `\uFEFF# team\r\n\r\n  ${recipient} \r\n`, "utf16le");
    expect(await readRecipients([path, recipient])).toEqual([recipient, recipient]);
    const author = await publisher("slip");
    const slip = await author.run(["push", "demo/app", "--recipient", identity("ann")]);
    expectFailure(slip, "FORKD_BAD_KEY", /not an age recipient/);
    expect(slip.stderr).not.toContain("AGE-SECRET");
  });
});
