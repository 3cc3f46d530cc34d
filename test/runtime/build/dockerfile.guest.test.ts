// biome-ignore-all lint/suspicious/noTemplateCurlyInString: Dockerfiles write variables so.
import { execFile, execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { copyFileSync, linkSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import { beforeAll, expect, it, vi } from "vitest";
import { storeImage } from "../../../runtime/bake/from-image.js";
import { diskTree } from "../../../runtime/build/disk-tree.js";
import { buildDockerfile } from "../../../runtime/dockerfile/build-dockerfile.js";
import { readDockerfile } from "../../../runtime/dockerfile/read-dockerfile.js";
import { storedDisk } from "../../../store/operations/open-disk.js";
import { openEngine } from "../../support/guests.js";
import { describeWithPeers, findPeer } from "../../support/peers.js";
import { serve } from "../../support/servers.js";
import { tempDir } from "../../support/temp.js";
import { file, folder, hardlink, tar } from "../image/support.js";
import { folderWith } from "./support.js";

const BASE = `FROM scratch
COPY root /
ENV PATH=/bin FROM_BASE=yes
ONBUILD ENV TRIGGERED=$FROM_BASE
CMD ["sh"]
`;

/** Every instruction, as far as Debian 12's buildah knows it. */
const everything = (url) => `ARG BASE=localhost/base
FROM $BASE AS common
MAINTAINER nobody
LABEL purpose="a test"
ARG GREETING=unset
ENV ONE="a b" PATH=/opt/bin:$PATH
ENV TWO \${NONE:-x} $ONE
RUN echo app:x:1000:1001::/home/app:/bin/sh >>/etc/passwd && echo app:x:1001: >>/etc/group \\
 && mkdir -p /home/app && chown app /home/app && echo "$GREETING $TWO $(pwd) $(umask)" >/greeting

FROM common AS tools
WORKDIR /out
RUN echo tool >tool && chown 5:6 tool && chmod 4750 tool && ln tool twin && ln -s tool link && mkdir -m 700 empty

FROM common
SHELL ["/bin/sh", "-ec"]
COPY --from=tools /out /opt/bin
WORKDIR /srv
WORKDIR www
ADD --chown=app:app src *.txt ./
ADD files.tar.gz ${url} /unpacked/
COPY --chown=7 --chmod=640 a.txt /new/folder/b.txt
VOLUME /data
USER app
RUN ["sh", "-c", "id -u >~/id; echo $HOME >>~/id; pwd >>~/id"]
EXPOSE 8080
STOPSIGNAL SIGINT
ONBUILD RUN echo child >~/child
HEALTHCHECK --interval=1s CMD wget -q -O /dev/null http://127.0.0.1:8080/a.txt
ENTRYPOINT ["sh", "-c"]
CMD ["sleep 2; exec httpd -f -p 8080"]
`;

const NET_RAW = "0100000200200000000000000000000000000000";

/** What a guest's boot or a container's runtime adds. */
const NOT_BUILT =
  /^\.\/(dev|proc|sys|run|tmp|lost\+found|lib\/modules|etc\/(hosts|hostname|resolv\.conf))(\/|$)/;

describeWithPeers(["buildah", "busybox"], "a Dockerfile's build", () => {
  const [work, context] = [tempDir(), tempDir()];
  let engine;
  let network;
  let first;

  const buildah = async (...args) => {
    const storage = ["--root", join(work, "root"), "--runroot", join(work, "run"), "--storage-driver", "vfs"];
    const env = { ...process.env, BUILDAH_ISOLATION: "chroot", BUILDAH_FORMAT: "docker" };
    return (await promisify(execFile)(findPeer("buildah"), [...storage, ...args], { env })).stdout;
  };
  const buildahImage = async (name, from, ...flags) => {
    await buildah("build", "--pull-never", "--network", "host", "--tag", name, ...flags, from);
    await buildah("push", name, `docker-archive:${join(work, `${name}.tar`)}`);
  };
  const buildApp = (settings = {}) => {
    const standIns = { "localhost/base": join(work, "base.tar") };
    const build = { ...readDockerfile(join(context, "Dockerfile")), tag: "app", standIns, memoryMib: 128 };
    return buildDockerfile(
      engine,
      { ...build, buildArgs: { GREETING: "hello" }, ...settings },
      { network, profile: false },
    );
  };
  const buildOver = (text, options, settings) =>
    buildDockerfile(
      engine,
      { text, name: "Dockerfile", context, tag: "more", ...settings },
      { profile: false, ...options },
    );
  const shell = async (tag, script) => {
    const [child] = await engine.fork(tag);
    const { stdout, stderr } = await child.exec(["sh", "-c", script]).finally(() => child.kill());
    return `${stdout}${stderr}`;
  };
  const filesOf = async (lease, snapshot) => {
    const tree = await diskTree(await storedDisk(engine.store, lease, "disk", snapshot), "disk");
    const lines = [];
    for await (const { path, type, mode, uid, gid, target = "", content = [], xattrs = [] } of (
      await tree.open("/")
    ).entries()) {
      const hash = createHash("sha256");
      for await (const { data } of content) hash.update(data);
      const attributes = [...xattrs].map(([name, value]) => `${name}=${value.toString("hex")} `).join("");
      if (!NOT_BUILT.test(path))
        lines.push(
          `${path} ${type} ${mode.toString(8)} ${uid}:${gid} ${attributes}${target} ${hash.digest("hex").slice(0, 8)}`,
        );
    }
    return lines;
  };

  beforeAll(async () => {
    engine = await openEngine(tempDir());
    const base = folderWith({
      Dockerfile: BASE,
      "root/bin/busybox": "",
      "root/etc/passwd": "root:x:0:0::/root:/bin/sh\n",
      "root/etc/group": "root:x:0:\n",
    });
    copyFileSync(findPeer("busybox"), join(base, "root/bin/busybox"));
    const programs = String(execFileSync(findPeer("busybox"), ["--list"])).match(/^(?!busybox$).+/gm);
    for (const name of programs) symlinkSync("busybox", join(base, "root/bin", name));
    await buildahImage("base", base);

    const server = await serve(
      (_req, res) => res.end("fetched"),
      () => {},
    );
    network = { allow: [`host:${server.server.address().port}`] };
    const capability = Buffer.from(NET_RAW, "hex").toString("latin1");
    const members = [
      folder("d", { pax: { uid: 3 }, mode: 0o750 }),
      file("d/f", "member", { pax: { gid: 4 } }),
      file("d/ping", "", { mode: 0o755, pax: { "SCHILY.xattr.security.capability": capability } }),
      { ...hardlink("d/g", "d/f"), pax: { gid: 4 } },
    ];
    folderWith(
      {
        Dockerfile: everything(`${server.url}/remote`),
        ".dockerignore": "**/*.log\n!src/keep.log\n",
        "a.txt": "first",
        "src/run é.sh": ["true", 0o755],
        "src/deep/large": randomBytes(1_500_000),
        "src/deep/drop.log": "",
        "src/keep.log": "",
        "files.tar.gz": gzipSync(tar(members)),
      },
      context,
    );
    symlinkSync("/nowhere", join(context, "src/link"));
    linkSync(join(context, "src/keep.log"), join(context, "src/twin"));
    first = await buildApp();
    await buildahImage("peer", context, "--build-arg", "GREETING=hello");
    return server.stop;
  });

  it("has the files, owners, modes and environment that buildah gives", async () => {
    await engine.withLease(async (lease) => {
      const peer = await storeImage(engine, lease, join(work, "peer.tar"), {});
      const ours = await filesOf(lease, await engine.store.getTag("app"));
      expect(ours).toEqual(await filesOf(lease, peer.root));
      expect(ours).toContainEqual(expect.stringContaining("./opt/bin/tool file 4750 5:6"));
      expect(ours).toContainEqual(
        expect.stringContaining(`d/ping file 755 0:0 security.capability=${NET_RAW}`),
      );
    });
    const { Env, WorkingDir, User } = JSON.parse(await buildah("inspect", "peer")).Docker.config;
    const seen = await shell("app", "pwd; id -un; env | grep -Ev '^(HOME|LANG|PWD|SHLVL|USER)=' | sort");
    expect(seen.trim().split("\n")).toEqual([WorkingDir, User, ...Env.sort()]);
  });

  it("has its server up in a fork's first request", async () => {
    expect(await shell("app", "wget -q -O - http://127.0.0.1:8080/a.txt")).toBe("first");
  });

  it("is the same with a byte-order mark, CRLF, lower case and another escape character", async () => {
    const odd = readFileSync(join(context, "Dockerfile"), "utf8")
      .replace(/^[A-Z]+| AS /gm, (word) => word.toLowerCase())
      .replaceAll("\\\n", "`\n");
    const saved = folderWith({ Dockerfile: `\uFEFF# escape=\`\n${odd}`.replaceAll("\n", "\r\n") });
    expect(await buildApp(readDockerfile(join(saved, "Dockerfile"), context))).toMatchObject({
      bakedSteps: 0,
      digest: first.digest,
    });
  });

  it("takes every step from the cache, and after a changed file those before its COPY", async () => {
    expect(first).toMatchObject({ reusedSteps: 1, bakedSteps: 9 });
    expect(await buildApp()).toMatchObject({ reusedSteps: 10, bakedSteps: 0, digest: first.digest });
    folderWith({ "src/deep/drop.log": "ignored" }, context);
    expect(await buildApp()).toMatchObject({ bakedSteps: 0 });
    const before = await engine.store.getTag("app");
    folderWith({ "a.txt": "second" }, context);
    expect(await buildApp({ start: false })).toMatchObject({ reusedSteps: 4, bakedSteps: 5 });
    const { links } = await engine.store.getTag("app");
    expect(links.filter((link, at) => link.id === before.links[at].id).length).toBe(4);
    await engine.store.setTag("served", before);
  });

  it("over a snapshot mounts what no link keeps, and leaves out the parent's server", async () => {
    vi.stubEnv("FORKD_CACHE", tempDir());
    const secret = randomBytes(48).toString("base64url");
    const [proxy, large] = [48, 300_000].map((size) => randomBytes(size).toString("base64url"));
    const [sum, proxySum] = [secret, proxy].map((text) => createHash("sha256").update(text).digest("hex"));
    const text = `FROM served
USER root
RUN --mount=type=secret,id=large --mount=type=secret,id=key --mount=type=secret,id=key,env=KEY --mount=type=cache,target=/var/cache/x <<EOF
sha256sum </run/secrets/key >/seen; printf %s "$KEY" | sha256sum >>/seen
printf %s "$HTTP_PROXY" | sha256sum >>/seen; wc -c </run/secrets/large >>/seen
echo "the key is $KEY"; echo "$KEY" >/copy; sync; rm /copy
echo cached >/var/cache/x/file; sleep 999 &
EOF
RUN --mount=type=cache,target=/var/cache/x --mount=source=a.txt,target=bound --network=none <<EOF
#!/bin/sh -e
cat /var/cache/x/file bound /home/app/child >>/seen; ! echo no 2>/dev/null >bound; grep -c : /proc/net/dev >>/seen
EOF
COPY --from=served --parents --exclude=**/f --chown=app --chmod=go-rx /unpacked/./d/[fp]* /again/
ENTRYPOINT ["/bin/sh"]
`;
    let output = "";
    const onProgress = (event) => (output += event.kind === "output" ? event.data : "");
    const secrets = new Map(Object.entries({ key: Buffer.from(secret), large: Buffer.from(large) }));
    await buildOver(text, { secrets, onProgress }, { buildArgs: { HTTP_PROXY: proxy } }).finally(
      vi.unstubAllEnvs,
    );
    expect(output).toBe("the key is ***\n");
    const left =
      "ls -d /run/secrets /var/cache /.forkd-step /dev/.forkd-step bound 2>/dev/null; pidof sleep httpd";
    expect(await shell("more", `cat /seen; ${left}`)).toBe(
      `${sum}  -\n${sum}  -\n${proxySum}  -\n400000\ncached\nsecondchild\n1\n`,
    );

    // Every stored page, of memory, disk and CPU state, and every recipe.
    const snapshot = await engine.store.getTag("more");
    const pieces = `${secret}${proxy}${large.slice(0, 16)}${large.slice(-16)}`.match(/.{8}/g);
    const found = new Set();
    const search = (bytes) => {
      for (const piece of [...pieces, sum]) if (bytes.includes(piece)) found.add(piece);
    };
    await engine.withLease(async (lease) => {
      const { map, frames } = await storedDisk(engine.store, lease, "more", snapshot);
      for (const frame of map.frames) search(await frames.load(frame));
      expect((await filesOf(lease, snapshot)).filter((line) => line.startsWith("./again/"))).toEqual([
        expect.stringContaining("./again/d directory 700 1000:1001"),
        expect.stringContaining(`./again/d/ping file 700 1000:1001 security.capability=${NET_RAW}`),
      ]);
    });
    search(JSON.stringify(await engine.store.recipes(snapshot)));
    expect([...found]).toEqual([sum]);
  });

  it.each([
    [
      "RUN --mount=type=secret,id=key,uid=1000 cp /run/secrets/key ~",
      "FORKD_SECRET_FOUND",
      /secret key is still in the guest/,
    ],
    ["COPY key /", "FORKD_SECRET_FOUND", /secret key is still in the guest/],
    ['CMD ["echo broken; exit 3"]', "FORKD_STEP_FAILED", /exited with status 3\nbroken/],
  ])("fails at %s, and names no snapshot", async (instruction, code, message) => {
    const secrets = new Map([["key", Buffer.from(randomBytes(16).toString("hex"))]]);
    folderWith({ key: secrets.get("key") }, context);
    const failure = await buildOver(
      `FROM served\n${instruction}`,
      { secrets, cacheFrom: ["more"] },
      { tag: "bad" },
    ).catch((error) => error);
    expect([failure.code, failure.message]).toEqual([code, expect.stringMatching(message)]);
    expect([failure.message.slice(0, 19), await engine.store.getTag("bad")]).toEqual([
      "Dockerfile: line 2:",
      undefined,
    ]);
  });

  it("names the no-break space in a command that fails", async () => {
    await expect(buildOver("FROM served\nRUN echo\u00A0a", {}, { tag: "bad" })).rejects.toMatchObject({
      code: "FORKD_STEP_FAILED",
      hint: expect.stringContaining("U+00A0"),
    });
  });
});
