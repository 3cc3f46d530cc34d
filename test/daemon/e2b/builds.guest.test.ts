import { execFile, execFileSync } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { Sandbox, Template, waitForFile } from "e2b";
import { afterAll, beforeAll, expect, it } from "vitest";
import { packagePath } from "../../../store/package-root.js";
import { basicAuth, PASSWORD } from "../../registry/helpers.js";
import { folderWith } from "../../runtime/build/support.js";
import { file, folder, layoutOf, symlink } from "../../runtime/image/support.js";
import { startDockerRegistry } from "../../support/docker-registry.js";
import { startTestHub } from "../../support/hub.js";
import { describeWithPeers, findPeer, venvPython } from "../../support/peers.js";
import { tempDir } from "../../support/temp.js";
import { startForE2b } from "./daemon.js";

const FILES = { "src/a.txt": "a", "src/deep/b.txt": "b", "src/deep/c.md": "c", "run.sh": "echo ran" };

function busyboxImage() {
  const programs = String(execFileSync(findPeer("busybox"), ["--list"])).match(/^(?!busybox$).+/gm);
  const entries = [
    ...["bin", "etc", "root"].map((name) => folder(name)),
    file("bin/busybox", readFileSync(findPeer("busybox")), { mode: 0o755 }),
    ...programs.map((name) => symlink(`bin/${name}`, "busybox")),
    file("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
    file("etc/group", "root:x:0:\n"),
  ];
  return layoutOf([entries], { config: { WorkingDir: "/etc" } });
}

describeWithPeers(["busybox", "docker-registry", "skopeo", "mypy"], "Template.build", () => {
  const context = folderWith(FILES);
  let daemon, registry, image;

  const app = () =>
    Template({ fileContextPath: context })
      .fromImage(image, { username: "ada", password: PASSWORD })
      .setEnvs({ PATH: "/opt/bin:$PATH", GREETING: "it's $5" })
      .copy("src/**/*.txt", "texts")
      .copy("run.sh", "/opt/bin/", { mode: 0o750, user: "root" })
      .runCmd("echo $(whoami) $PWD $PATH >built")
      .setWorkdir("/app")
      .copy("src", ".");
  const started = (template) =>
    template.setStartCmd('echo "$GREETING" >up; exec sleep 9999', waitForFile("up"));
  const build = async (template, name, options) => {
    const lines = [];
    await Template.build(template, name, {
      memoryMB: 128,
      onBuildLogs: ({ message }) => lines.push(message),
      ...options,
    });
    return lines.join("\n");
  };
  const outputOf = async (name, command) => {
    const box = await Sandbox.create(name, { allowInternetAccess: false, requestTimeoutMs: 300_000 });
    return (await box.commands.run(command, { timeoutMs: 0 }).finally(() => box.kill())).stdout;
  };

  beforeAll(async () => {
    symlinkSync("/etc/passwd", join(context, "src/link"));
    registry = await startDockerRegistry({ auth: basicAuth() });
    image = `${registry.host}/team/busybox:1`;
    const flags = ["--dest-tls-verify=false", `--dest-creds=ada:${PASSWORD}`];
    const copy = ["--insecure-policy", "copy", ...flags, `oci:${busyboxImage()}`, `docker://${image}`];
    await promisify(execFile)(findPeer("skopeo"), copy);
    daemon = await startForE2b({ home: tempDir(), hub: (await startTestHub()).url });
  });
  afterAll(async () => {
    await daemon?.stop({ drainMs: 0 });
    await registry?.stop();
  });

  it("builds from a private image, with files, variables, a folder and a running server", async () => {
    await expect(build(Template().fromImage(image), "app")).rejects.toThrow(/log in|login/);
    await build(started(app()), "app", { tags: ["default", "v1"] });
    const script = `whoami; pwd; cat up ~/built; pidof sleep | wc -w; readlink link; cat deep/c.md; echo
      cd; find texts -type f | sort; stat -c '%U %a' texts/a.txt /opt/bin/run.sh`;
    expect((await outputOf("app:v1", script)).split("\n")).toEqual([
      ...["user", "/app", "it's $5", expect.stringMatching(/^user \/home\/user \/opt\/bin:\/usr/), "1"],
      ...["/etc/passwd", "c", "texts/a.txt", "texts/deep/b.txt", "user 644", "root 750", ""],
    ]);
  });

  it("reuses unchanged steps, and keeps the old template when a step fails", async () => {
    const before = await Template.getTags("app");
    expect(await build(started(app()), "app")).toContain("Reusing 7 of 7 steps");
    const failed = await build(app().runCmd("echo $((6 * 7)) >&2; exit 3"), "app").catch((error) => error);
    expect(failed.message).toMatch(/^instruction 7: .*status 3\n42/);
    expect(failed.stack).toContain("builds.guest.test.ts");
    expect((await Template.getTags("app")).map(({ tag, buildId }) => [tag, buildId])).toEqual(
      before.map(({ tag, buildId }) => [tag, buildId]),
    );
  });

  it("builds over a template through Python's client, with another size and user", async () => {
    const script = packagePath("test/daemon/e2b/clients.py");
    const { stdout } = await promisify(execFile)(venvPython, [script, "build", context], {
      timeout: 500_000,
    });
    expect(stdout).toBe("passed\n");
  });
});
