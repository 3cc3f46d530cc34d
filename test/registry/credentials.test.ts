import { execFileSync } from "node:child_process";
import { createSign, randomUUID, X509Certificate } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { dockerCredential } from "../../registry/auth/docker-credentials.js";
import { withRegistry } from "../../registry/with-registry.js";
import { clientEnv } from "../support/client-env.js";
import { startDockerRegistry } from "../support/docker-registry.js";
import { describeWithPeers, findPeer } from "../support/peers.js";
import { faultyFront, makeCertificates, refuse, serve } from "../support/servers.js";
import { tempDir } from "../support/temp.js";
import { asClient, basicAuth, download, failure, makeBlob, PASSWORD, upload } from "./helpers.js";

const AUTH = Buffer.from(`ada:${PASSWORD}`).toString("base64");

function dockerConfig(content) {
  const folder = tempDir();
  const isRaw = typeof content === "string" || Buffer.isBuffer(content);
  writeFileSync(join(folder, "config.json"), isRaw ? content : JSON.stringify(content));
  return { DOCKER_CONFIG: folder };
}

/** Puts docker-credential-test on the PATH. It notes what it was asked, then runs `script`. */
function helper(script) {
  const folder = tempDir();
  const asked = join(folder, "asked");
  const text = `#!/bin/sh\necho "$1 $(cat)" >> '${asked}'\n${script}\n`;
  writeFileSync(join(folder, "docker-credential-test"), text, { mode: 0o755 });
  return { PATH: `${folder}:${process.env.PATH}`, asked };
}

const as = (user, password = "x") => ({ auth: Buffer.from(`${user}:${password}`).toString("base64") });
const [RIGHT, WRONG] = [as("right"), as("wrong")];
const DOCKER = ".docker/config.json";

it.each([
  [
    "the longest namespace",
    { [DOCKER]: { auths: { "r.test": WRONG, "r.test/a": WRONG, "r.test/a/b": RIGHT } } },
  ],
  ["the host, beside other namespaces", { [DOCKER]: { auths: { "r.test/a/c": WRONG, "r.test": RIGHT } } }],
  ["the host before a URL", { [DOCKER]: { auths: { "https://r.test/v1/": WRONG, "r.test": RIGHT } } }],
  [
    "a URL, beside empty entries",
    { [DOCKER]: { auths: { "r.test": {}, x: null, "https://r.test": RIGHT } } },
  ],
  ["the default port", { [DOCKER]: { auths: { "r.test:443": RIGHT } } }],
  ["fields in any case", { [DOCKER]: { Auths: { "r.test": { Username: "right", Password: "x" } } } }],
  [
    "no helper for this host",
    { [DOCKER]: { credsStore: "none", credHelpers: { "r.test": "" }, auths: { "r.test": RIGHT } } },
  ],
  [
    "Podman's lasting file",
    { ".config/containers/auth.json": { auths: { "r.test": RIGHT } }, [DOCKER]: "{" },
  ],
  [
    "Docker's file before Podman's",
    {
      ".config/containers/auth.json": { auths: { "r.test": WRONG } },
      [DOCKER]: { auths: { "r.test": RIGHT } },
    },
  ],
  [".dockercfg", { ".dockercfg": { "https://r.test/v1/": { ...RIGHT, email: "" } } }],
  [
    "DOCKER_AUTH_CONFIG",
    { [DOCKER]: { auths: { "r.test": WRONG } } },
    { DOCKER_AUTH_CONFIG: JSON.stringify({ auths: { "r.test": RIGHT } }) },
  ],
  [
    "Docker Hub, beside a browser's tokens",
    { [DOCKER]: { auths: { "https://index.docker.io/v1/access-token": WRONG, "docker.io": RIGHT } } },
    {},
    "registry-1.docker.io",
  ],
])("picks the login of %s", async (_, files, variables = {}, host = "r.test") => {
  const env = clientEnv({ XDG_RUNTIME_DIR: tempDir(), ...variables });
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(env.HOME, name)), { recursive: true });
    writeFileSync(join(env.HOME, name), JSON.stringify(content));
  }
  expect(await dockerCredential(host, "a/b", env)).toMatchObject({ username: "right", secret: "x" });
});

it("keeps a space that ends a password", async () => {
  const env = clientEnv(dockerConfig({ auths: { "r.test": as("ada", "x ") } }));
  expect((await dockerCredential("r.test", undefined, env)).secret).toBe("x ");
});

describeWithPeers(["docker-registry"], "a registry with Basic challenges", () => {
  let registry;
  beforeAll(async () => {
    registry = await startDockerRegistry({ auth: basicAuth() });
  });
  afterAll(() => registry.stop());

  const plain = () => JSON.stringify({ auths: { [registry.host]: { auth: AUTH } } }, null, 2);
  it.each([
    ["an auth entry", plain],
    ["a URL as its key", () => ({ auths: { [`https://${registry.host}/v2/`]: { auth: AUTH } } })],
    [
      "username and password",
      () => ({ auths: { [registry.host]: { username: "ada", password: PASSWORD } } }),
    ],
    [
      "an entry made by echo | base64",
      () => ({ auths: { [registry.host]: { auth: Buffer.from(`ada:${PASSWORD}\n`).toString("base64") } } }),
    ],
    ["a byte-order mark and CRLF", () => `\uFEFF${plain().replaceAll("\n", "\r\n")}`],
    ["UTF-16", () => Buffer.from(`\uFEFF${plain()}`, "utf16le")],
  ])("takes Docker's config file with %s", async (_, content) => {
    expect(await upload(registry.url, makeBlob(), dockerConfig(content()))).toBe("uploaded");
  });

  describeWithPeers(["skopeo"], "after `skopeo login`", () => {
    it.each(["XDG_RUNTIME_DIR", "REGISTRY_AUTH_FILE"])(
      "uses a namespace's login in %s, there alone",
      async (name) => {
        const place = name === "XDG_RUNTIME_DIR" ? tempDir() : join(tempDir(), "auth.json");
        const env = clientEnv({
          [name]: place,
          ...dockerConfig({ auths: { [registry.host]: as("stale") } }),
        });
        const args = [
          "login",
          "--tls-verify=false",
          "-u",
          "ada",
          "--password-stdin",
          `${registry.host}/team`,
        ];
        execFileSync(findPeer("skopeo"), args, { env: { HOME: env.HOME, [name]: place }, input: PASSWORD });
        const pingFor = (repository) =>
          withRegistry({ host: registry.host, repository }, { env }, (client) => client.ping());
        await pingFor("team/app");
        await expect(pingFor("teams/app")).rejects.toThrow(/did not accept the password of stale/);
      },
    );
  });

  it.each(["credsStore", "credHelpers"])("asks the helper in %s once", async (field) => {
    const { PATH, asked } = helper(`echo '${JSON.stringify({ Username: "ada", Secret: PASSWORD })}'`);
    const config = dockerConfig({ [field]: field === "credsStore" ? "test" : { [registry.host]: "test" } });
    const blobs = [makeBlob(), makeBlob(), makeBlob()];
    await asClient(registry.url, { ...config, PATH }, (client) =>
      Promise.all(blobs.map((blob) => client.uploadBlob("demo/app", blob, blob.path))),
    );
    expect(readFileSync(asked, "utf8")).toBe(`get ${registry.host}\n`);
  });

  it.each([
    ["echo 'credentials not found in native keychain'; exit 1", /wants credentials, and none were found/],
    ["echo 'keyring is locked'; exit 1", /docker-credential-test failed: keyring is locked/],
    ["echo hunter2", /docker-credential-test did not answer with a Username and a Secret \(/],
  ])("reports a helper that does: %s", async (script, message) => {
    const variables = { ...dockerConfig({ credsStore: "test" }), PATH: helper(script).PATH };
    await expect(upload(registry.url, makeBlob(), variables)).rejects.toThrow(message);
  });

  it.each([
    [{ credsStore: "not-installed" }, /docker-credential-not-installed is not on the PATH/],
    [{ credsStore: "../test" }, /has an invalid name/],
    ['{"auths": {"hunter2', /config.json: it is not valid JSON \(/],
    [{ auths: [] }, /config.json: auths: /],
    [{ auths: { "other.test": { auth: AUTH } } }, /none were found/],
  ])("names the cause for the config %j", async (content, message) => {
    const error = await failure(upload(registry.url, makeBlob(), dockerConfig(content)));
    expect(error).toMatchObject({ code: "FORKD_UNAUTHORIZED", message: expect.stringMatching(message) });
  });

  it("says whose password was wrong and where it came from, without showing or repeating it", async () => {
    const front = await faultyFront(registry.url);
    const config = dockerConfig({ auths: { [front.host]: { username: "ada", password: "hunter2" } } });
    const error = await failure(upload(front.url, makeBlob(), config));
    expect(error.message).toContain(
      `did not accept the password of ada from ${config.DOCKER_CONFIG}/config.json`,
    );
    expect(error.message + error.hint).not.toContain("hunter2");
    expect(front.requests.filter((request) => request.headers.authorization)).toHaveLength(1);
  });
});

/** docker-registry with a token service on another port, which lets anyone pull and only ada push. */
async function startBearerRegistry() {
  const { ca, certificate, key } = makeCertificates();
  const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const x5c = [new X509Certificate(readFileSync(certificate)).raw.toString("base64")];
  const service = await serve(async (req, res) => {
    const form = Buffer.concat(await req.toArray()).toString();
    const fields = new URLSearchParams(form || req.url.split("?")[1]);
    const isAda = req.headers.authorization === `Basic ${AUTH}` || fields.get("refresh_token") === "refresh";
    if (req.headers.authorization && !isAda) return refuse(res, 401, "UNAUTHORIZED");
    const scopes = fields.getAll("scope").flatMap((scope) => scope.split(" "));
    const access = scopes.map((scope) => ({
      type: "repository",
      name: scope.split(":")[1],
      actions: isAda ? ["pull", "push"] : ["pull"],
    }));
    const now = Math.floor(Date.now() / 1000);
    const claims = {
      iss: "test",
      aud: fields.get("service"),
      nbf: now - 60,
      exp: now + 600,
      jti: randomUUID(),
      access,
    };
    const text = `${encode({ alg: "ES256", typ: "JWT", x5c })}.${encode(claims)}`;
    const signature = createSign("sha256")
      .update(text)
      .sign({ key: readFileSync(key), dsaEncoding: "ieee-p1363" }, "base64url");
    res.end(JSON.stringify({ [form ? "access_token" : "token"]: `${text}.${signature}` }));
  });
  const token = { realm: `${service.url}/token`, service: "registry", issuer: "test", rootcertbundle: ca };
  const registry = await startDockerRegistry({ auth: { token } });
  onTestFinished(registry.stop);
  return { registry, service, ada: dockerConfig({ auths: { [registry.host]: { auth: AUTH } } }) };
}

describeWithPeers(["docker-registry", "openssl"], "a registry with Bearer challenges", () => {
  it("gets one token for parallel uploads, mounts with both scopes, and pulls anonymously", async () => {
    const { registry, service, ada } = await startBearerRegistry();
    const blobs = [makeBlob(), makeBlob(), makeBlob()];
    await asClient(registry.url, ada, async (client) => {
      await Promise.all(blobs.map((blob) => client.uploadBlob("demo/app", blob, blob.path)));
      expect(service.requests).toHaveLength(1);
      expect(
        await client.uploadBlob("demo/other", blobs[0], blobs[0].path, { mountFrom: ["demo/app"] }),
      ).toBe("mounted");
    });
    // A broken Docker set-up does not stand in the way of what needs no credentials.
    const path = await download(registry.url, blobs[1], dockerConfig({ credsStore: "not-installed" }));
    expect(readFileSync(path)).toEqual(blobs[1].bytes);
    await expect(upload(registry.url, makeBlob())).rejects.toThrow(/wants credentials/);
  });

  it("uses an identity token, and reports a password that the token service refuses", async () => {
    const { registry } = await startBearerRegistry();
    const entry = (auth) => dockerConfig({ auths: { [registry.host]: auth } });
    expect(await upload(registry.url, makeBlob(), entry({ identitytoken: "refresh" }))).toBe("uploaded");
    await expect(upload(registry.url, makeBlob(), entry({ username: "ada", password: "x" }))).rejects.toThrow(
      /did not accept the password of ada/,
    );
  });

  it("sends a registry token as it is, and to no token service", async () => {
    const { registry, service } = await startBearerRegistry();
    const url = `${service.url}/token?service=registry&scope=repository:demo/app:pull,push`;
    const { token } = await (await fetch(url, { headers: { authorization: `Basic ${AUTH}` } })).json();
    const entry = (registrytoken) => dockerConfig({ auths: { [registry.host]: { registrytoken } } });
    expect(await upload(registry.url, makeBlob(), entry(token))).toBe("uploaded");
    await expect(upload(registry.url, makeBlob(), entry("old"))).rejects.toThrow(/did not accept the token/);
    expect(service.requests).toHaveLength(1);
  });

  it("renews a token that stops working, and sends the body again", async () => {
    const { registry, service } = await startBearerRegistry();
    const front = await faultyFront(registry.url, (req) => {
      if (req.method === "PUT" && front.seen("PUT").length === 1)
        req.headers.authorization = "Bearer expired";
      return false;
    });
    const blob = makeBlob();
    await upload(front.url, blob, dockerConfig({ auths: { [front.host]: { auth: AUTH } } }));
    expect(service.requests).toHaveLength(2);
    expect(readFileSync(registry.blobPath(blob.digest))).toEqual(blob.bytes);
  });

  it("does not show the hub's token to a token service elsewhere", async () => {
    const { registry, service } = await startBearerRegistry();
    await expect(upload(registry.url, makeBlob(), { FORKD_HUB_TOKEN: "hunter2" })).rejects.toThrow(
      /FORKD_HUB_TOKEN/,
    );
    expect(service.requests.length).toBeGreaterThan(0);
    expect(service.requests.filter((request) => request.headers.authorization)).toEqual([]);
  });
});

it("keeps the hub's token from where a download is redirected, even if that asks for it", async () => {
  const blob = makeBlob();
  const storage = await serve((_, res) =>
    storage.requests.length === 1
      ? refuse(res, 401, "UNAUTHORIZED", {
          headers: { "www-authenticate": `Bearer realm="${storage.url}/token"` },
        })
      : res.end(blob.bytes),
  );
  const hub = await serve((_, res) =>
    res.writeHead(307, { location: `${storage.url}/object?signature=s` }).end(),
  );
  expect(readFileSync(await download(hub.url, blob, { FORKD_HUB_TOKEN: " hunter2\r\n" }))).toEqual(
    blob.bytes,
  );
  expect(hub.requests.map((request) => request.headers.authorization)).toEqual([
    "Bearer hunter2",
    "Bearer hunter2",
  ]);
  expect(storage.requests.map(({ url, headers }) => [url, headers.authorization])).toEqual(
    Array(2).fill(["/object?signature=s", undefined]),
  );
});

it("keeps the hub's token from an upload address elsewhere, and from other registries", async () => {
  const other = await serve((req, res) => req.resume().on("end", () => res.writeHead(201).end()));
  const hub = await serve((_, res) => res.writeHead(202, { location: `${other.url}/upload` }).end());
  await upload(hub.url, makeBlob(), { FORKD_HUB_TOKEN: "hunter2" });
  await withRegistry(other.host, { hub: hub.url, token: "hunter2", env: clientEnv() }, (registry) =>
    registry.ping(),
  );
  expect(other.requests.map((request) => request.method)).toEqual(["PUT", "GET", "GET"]);
  expect(JSON.stringify(other.requests)).not.toContain("hunter2");
});

it("names the address that a moved hub redirects to, and sends no token there", async () => {
  const moved = await serve((_, res) => refuse(res, 401, "UNAUTHORIZED", { headers: { "forkd-hub": "1" } }));
  const old = await serve((req, res) => res.writeHead(301, { location: moved.url + req.url }).end());
  const error = await failure(upload(old.url, makeBlob(), { FORKD_HUB_TOKEN: "hunter2" }));
  expect(error.hint).toContain(`--hub ${moved.url}`);
  expect(moved.requests.map((request) => request.headers.authorization)).toEqual([undefined]);
});

it("asks no helper while the registry wants no credentials", async () => {
  const hub = await serve((_, res) => res.end());
  const { PATH, asked } = helper("exit 1");
  await asClient(hub.url, { ...dockerConfig({ credsStore: "test" }), PATH }, (registry) => registry.ping());
  expect(existsSync(asked)).toBe(false);
});

it("refuses a token that would break its header, without showing it", async () => {
  const hub = await serve((_, res) => res.end());
  const error = await failure(upload(hub.url, makeBlob(), { FORKD_HUB_TOKEN: "hunter2\r\nx-other: 1" }));
  expect(error.message).toBe("the token from FORKD_HUB_TOKEN is empty, or holds spaces or non-ASCII text");
  expect(hub.requests).toEqual([]);
});
