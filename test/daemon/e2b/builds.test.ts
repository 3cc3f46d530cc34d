import { once } from "node:events";
import { readdirSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { Template } from "e2b";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { ArchiveReader } from "../../../daemon/e2b/templates/archive.js";
import { BuildLog } from "../../../daemon/e2b/templates/build-log.js";
import { Builds } from "../../../daemon/e2b/templates/builds.js";
import { planSteps } from "../../../daemon/e2b/templates/plan-steps.js";
import { MAX_UPLOAD_BYTES } from "../../../daemon/e2b/templates/uploads.js";
import { Spool } from "../../../runtime/image/spool.js";
import { templateSchema } from "../../../schemas/e2b-templates.js";
import { openStore } from "../../../store/open-store.js";
import { folderWith } from "../../runtime/build/support.js";
import { file, saved, symlink, tar } from "../../runtime/image/support.js";
import { startTestHub } from "../../support/hub.js";
import { serve } from "../../support/servers.js";
import { tempDir } from "../../support/temp.js";
import { API_KEY, startForE2b } from "./daemon.js";

const HASH = "a".repeat(64);

describe("the calls of a build", () => {
  const home = tempDir();
  let daemon;

  const call = async (path, body) => {
    const sent = body && { method: "POST", body: JSON.stringify(body) };
    return (await fetch(daemon.url + path, { ...sent, headers: { "X-API-KEY": API_KEY } })).json();
  };
  const uploaded = () =>
    readdirSync(home, { recursive: true }).filter((path) => /leases\/.*\/\w{64}$/.test(path));

  beforeAll(async () => {
    daemon = await startForE2b({ home, hub: (await startTestHub()).url });
  });
  afterAll(() => daemon?.stop({ drainMs: 0 }));

  it.each([
    ["a b", {}, "cannot name a template"],
    ["app.partial", {}, "cannot name a template"],
    ["app", { tags: ["../x"] }, "cannot name a template"],
    ["app", { memoryMB: 1 }, "cannot have 1 MiB"],
    ["app", {}, "template 'missing' not found"],
  ])("refuses %s with %j", (name, options, words) =>
    expect(Template.build(Template().fromTemplate("missing"), name, options)).rejects.toThrow(words),
  );

  it("takes no image from a path of the daemon's host, and no login that it cannot use", async () => {
    const root = folderWith({ "etc/passwd": "" });
    for (const image of [root, `dir:${root}`])
      await expect(Template.build(Template().fromImage(image), "app")).rejects.toThrow(
        "is not an image name",
      );
    const keys = { accessKeyId: "a", secretAccessKey: "b", region: "c" };
    await expect(Template.build(Template().fromAWSRegistry("127.0.0.1:1/a", keys), "aws")).rejects.toThrow(
      "a user name and a password only",
    );
  });

  it("reports a failure to a client that polls, and removes the build's files", async () => {
    let answer;
    const registry = await serve(async (_, res) => {
      await held;
      res.writeHead(404).end();
    });
    const held = new Promise((resolve) => (answer = resolve));
    const template = Template({ fileContextPath: folderWith({ a: "a" }) })
      .fromImage(`${registry.host}/none`)
      .copy("a", "/");
    const info = await Template.buildInBackground(template, "polled:v1");
    expect(info).toMatchObject({ templateId: "polled", tags: ["v1"] });
    expect([(await Template.getBuildStatus(info)).status, uploaded().length]).toEqual(["building", 1]);
    expect(await call(`/v2/templates/polled/builds/${info.buildId}`, { fromTemplate: "x" })).toMatchObject({
      code: 409,
    });
    answer();
    await expect
      .poll(() => Template.getBuildStatus(info))
      .toMatchObject({ status: "error", reason: { message: expect.stringContaining("none") } });
    await expect.poll(uploaded).toEqual([]);
    await expect(Template.getBuildStatus({ ...info, templateId: "other" })).rejects.toThrow("no such build");
  });

  it("gives an upload the scheme by which a proxy was reached", async () => {
    await call("/v3/templates", { name: "proxied" });
    const headers = { "X-API-KEY": API_KEY, "X-Forwarded-Proto": "https" };
    const { url } = await (await fetch(`${daemon.url}/templates/proxied/files/${HASH}`, { headers })).json();
    expect(new URL(url).origin).toBe(daemon.url.replace("http:", "https:"));
  });

  it("takes an upload only with its token, and within the limit", async () => {
    expect(await call(`/templates/up/files/${HASH}`)).toMatchObject({ code: 404 });
    await call("/v3/templates", { name: "up" });
    const { url, present } = await call(`/templates/up/files/${HASH}`);
    const put = async (to) => (await fetch(to, { method: "PUT", body: "x" })).status;
    expect([present, await put(`${url}0`), await put(url.replace(HASH, "..%2Fx")), await put(url)]).toEqual([
      false,
      401,
      400,
      200,
    ]);
    expect(await call(`/templates/up/files/${HASH}`)).toMatchObject({ present: true });
    const large = request(url, { method: "PUT", headers: { "content-length": MAX_UPLOAD_BYTES } });
    onTestFinished(() => void large.destroy());
    const answer = await new Promise((resolve) =>
      large
        .on("response", resolve)
        .on("error", () => {})
        .flushHeaders(),
    );
    expect(answer.statusCode).toBe(413);
  });
});

describe("the daemon's builds", () => {
  const open = async () => {
    const builds = new Builds(await openStore(tempDir()), console);
    onTestFinished(() => builds.stop());
    return [builds, () => builds.add({ name: "app", tags: ["app"], request: {} })];
  };

  it("run two at a time, in a bounded queue, and end with the daemon", async () => {
    const [builds, add] = await open();
    let running = 0;
    const work = async (signal) => {
      running++;
      await once(signal, "abort");
      throw signal.reason;
    };
    const all = Array.from({ length: 32 }, add);
    for (const build of all) builds.start(build, work);
    expect(add).toThrow("which is the limit");
    await expect.poll(() => running).toBe(2);
    await builds.stop();
    expect([running, ...new Set(all.map(({ failure }) => failure))]).toEqual([2, "the daemon is stopping"]);
  });

  it("are not blocked by clients that never start theirs", async () => {
    const [, add] = await open();
    const statuses = Array.from({ length: 33 }, add).map(({ status }) => status);
    expect(statuses).toEqual(["error", ...Array(32).fill("waiting")]);
  });

  it("count an upload of no stated length as it comes", async () => {
    const { uploads } = (await open())[1]();
    const chunks = [Buffer.alloc(6), Buffer.alloc(6)];
    await expect(uploads.add(HASH, chunks, () => 10 - uploads.bytes)).rejects.toMatchObject({ status: 413 });
    expect([uploads.bytes, uploads.pathOf(HASH)]).toEqual([0, undefined]);
  });

  it("keep only so much of a step's output, and then still its error", () => {
    const log = new BuildLog();
    log.onProgress({ kind: "output", data: Buffer.from(`${"x".repeat(9999)}\n${"y\n".repeat(30_000)}`) });
    log.add("error", "it failed");
    const lines = log.entries.map(({ message }) => message);
    expect([lines.length, lines[0].length, lines.at(-1)]).toEqual([20_002, 500, "it failed"]);
  });
});

describe("an upload", () => {
  const namesIn = async (members, pattern) => {
    const spool = new Spool(tempDir());
    onTestFinished(() => spool.close());
    const item = await new ArchiveReader(spool).read(saved(tar(members)), pattern);
    return [...item.entries()].map(({ path, type }) => `${path} ${type}`);
  };

  it.each([
    ["app/[id]/page.js", [". file"]],
    ["./app/", [". directory", "./[id] directory", "./[id]/page.js file"]],
    ["app/**/*.{js,ts}", [". directory", "./[id] directory", "./[id]/page.js file"]],
  ])("gives %s", async (pattern, names) =>
    expect(await namesIn([file("app/[id]/page.js")], pattern)).toEqual(names),
  );

  it("names nothing of the host", async () => {
    const outside = folderWith({ secret: "" });
    expect(await namesIn([symlink("link", outside)], "link")).toEqual([". symlink"]);
    for (const pattern of ["link/secret", join(outside, "secret")])
      await expect(namesIn([symlink("link", outside)], pattern)).rejects.toThrow("does not hold it");
    await expect(namesIn([file("../up")], ".")).rejects.toThrow("leads out");
  });
});

describe("a template's steps", () => {
  const plan = async (template, ...later) => {
    const definition = templateSchema.parse(JSON.parse(await Template.toJSON(template)));
    const first = [{ kind: "exec", command: "", defaults: { user: "user", env: ["PATH=/bin"] } }];
    return planSteps(definition, { from: "base" }, [first, ...later], () => {});
  };

  it("end with the base's start command, so that it sees what they have changed", async () => {
    const start = { kind: "start", command: "serve", ready: { ports: [80] }, is_cmd: true };
    const more = () => Template().fromTemplate("base").setUser("root").setWorkdir("/srv").runCmd("make");
    const lastOf = async (template) => (await plan(template, [start])).at(-1).step;
    expect(await lastOf(more())).toEqual({ ...start, user: "user", workdir: "" });
    expect(await lastOf(more().setReadyCmd("check"))).toMatchObject({
      command: "serve",
      ready: { args: expect.arrayContaining(["check"]) },
    });
    expect(await lastOf(more().setStartCmd("other", "check"))).toMatchObject({ command: "other" });
  });

  // biome-ignore-start lint/suspicious/noTemplateCurlyInString: these are the shell's
  it.each([
    ["${PORT:-8080}", "8080"],
    ["${PATH:-none}", "/bin"],
    ["/opt${PATH:+:${PATH}}", "/opt:/bin"],
    ["/opt${LIBS:+:$LIBS}", "/opt"],
    ["pa$$word${x}${", "pa$$word${x}${"],
  ])("take a variable's %s for %s", async (typed, value) => {
    const [{ step }] = await plan(Template().fromTemplate("base").setEnvs({ A: typed }));
    expect(step.defaults.env).toEqual([`A=${value}`]);
  });
  // biome-ignore-end lint/suspicious/noTemplateCurlyInString: these are the shell's

  it("are run again from skipCache on", async () => {
    const steps = await plan(
      Template().fromTemplate("base").runCmd("a").skipCache().setEnvs({ A: "" }).runCmd("b"),
    );
    expect(steps.map(({ step, isForced }) => [step.command, isForced])).toEqual([
      ["a", undefined],
      ["b", true],
      ["", true],
    ]);
  });

  it("are those of a Dockerfile that the client has read", async () => {
    const steps = await plan(
      Template().fromDockerfile('FROM a\nENV PATH=/opt:$PATH\nWORKDIR srv\nRUN make\nCMD ["serve"]'),
    );
    expect(steps.map(({ step }) => step)).toMatchObject([
      { command: "make", defaults: { user: "root", workdir: "/srv", env: ["PATH=/opt:/bin"] } },
      { command: "add the account user" },
      { defaults: { user: "user" } },
      { kind: "start", command: "serve" },
    ]);
  });
});
