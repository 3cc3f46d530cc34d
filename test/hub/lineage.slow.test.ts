import { beforeAll, expect, it } from "vitest";
import { onEachDatabase } from "./fixture.js";
import { filledHub, lastLink } from "./web/scene.js";
import { newVisitor } from "./web/visitor.js";

onEachDatabase("the name of a link", (backEnds) => {
  let hub;
  let admin;
  let stranger;
  let count = 0;
  beforeAll(async () => {
    hub = await filledHub(backEnds);
    admin = await newVisitor(hub, hub.adminToken);
    stranger = await hub.user("aaa");
  });
  const push = (client, reference, snapshot) =>
    client.pushSnapshot(...reference.split(":"), hub.pusher.store, snapshot);
  const linksOf = async (name) =>
    (await hub.admin.api("GET", `/repositories/${name}/-/snapshots/latest`)).links;

  /** `base` is pushed as zoo/baseN:v1, a stranger copies it, and `app` is built on it. */
  async function family() {
    const [base, app] = [`zoo/base${++count}`, `bob/app${count}`];
    const first = await hub.derive(undefined);
    await push(hub.admin, `${base}:v1`, first);
    await push(stranger, `aaa/copy${count}:latest`, first);
    await push(hub.admin, `${app}:latest`, await hub.derive(first));
    return { base, app, first };
  }

  it("is where it was first tagged, however many copies and tags sort before that", async () => {
    const { base, app, first } = await family();
    for (let n = 0; n < 25; n++) await stranger.putManifest(`aaa/copy${count}`, `t${n}`, first.manifestBytes);
    const [parent] = await linksOf(app);
    expect(parent.origin).toEqual({ repository: base, tag: "v1", digest: first.digest, moved: false });
    expect([parent.tags.length, parent.tags[0].repository]).toEqual([20, base]);
    expect((await hub.admin.api("GET", `/links/${parent.id}`)).link.origin.repository).toBe(base);

    for (let n = 0; n < 25; n++)
      await hub.admin.putManifest(base, n ? `a${n}` : "latest", first.manifestBytes);
    expect((await linksOf(app))[0].origin.tag).toBe("latest");
    await push(hub.admin, "bob/own-copy:v1", first);
    await hub.admin.api("DELETE", `/repositories/${base}`);
    expect((await linksOf(app))[0].origin.repository).toBe("bob/own-copy");
  });

  it("is not a stranger's tag on a link that its owner never tagged", async () => {
    const root = await hub.derive(undefined);
    await push(hub.admin, "bob/whole:latest", await hub.derive(root));
    await push(stranger, "aaa/part:latest", root);
    expect((await linksOf("bob/whole"))[0]).toMatchObject({
      origin: null,
      tags: [{ repository: "aaa/part" }],
    });
  });

  it("outlasts a rebuild and collection, as does the repository's lineage", async () => {
    const { base, app, first } = await family();
    const second = await hub.derive(undefined);
    await push(hub.admin, `${base}:v1`, second);
    await push(hub.admin, "bob/newer:latest", await hub.derive(second));
    await hub.collect();
    expect(await hub.admin.outcome("GET", `/v2/${base}/manifests/${first.digest}`)).toBe(
      "404 MANIFEST_UNKNOWN",
    );
    expect((await linksOf(app))[0].origin).toMatchObject({ repository: base, tag: "v1", moved: true });
    const { text } = await admin.get(`/r/${base}/-/lineage`);
    expect(text).toMatch(
      new RegExp(`bob/newer:latest.*Built on other versions.*Formerly ${base}:v1.*${app}:latest`, "s"),
    );
    expect(text).not.toContain("aaa/");
  });

  it("keeps what was built on a version that the latest continues, and names nothing twice", async () => {
    const { base, app, first } = await family();
    const second = await hub.derive(await hub.derive(first));
    await push(hub.admin, `${base}:latest`, second);
    const { text } = await admin.get(`/r/${base}/-/lineage`);
    const others = text.slice(text.indexOf("Built on other versions"));
    expect(others).toContain(`${app}:latest`);
    expect(others).not.toContain(lastLink(second).slice(7, 19));
    await hub.admin.api("DELETE", `/repositories/${app}`);
    expect((await admin.get(`/r/${base}/-/lineage`)).text).not.toContain("other versions");
  });
});
