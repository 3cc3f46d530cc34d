import { Sandbox, Template } from "e2b";
import { afterAll, beforeAll, expect, it } from "vitest";
import { probeHome } from "../../support/guests.js";
import { startTestHub } from "../../support/hub.js";
import { API_KEY, startForE2b } from "./daemon.js";

let daemon;

beforeAll(async () => {
  const hub = await startTestHub();
  daemon = await startForE2b({ home: await probeHome(), hub: hub.url });
});
afterAll(() => daemon?.stop({ drainMs: 0 }));

it.each([
  ["my-app", "forkd build DIR --tag my-app"],
  ["my-app:v1", "forkd build DIR --tag my-app__v1"],
  ["team/app", "forkd push"],
  ["code-interpreter-v1", "recipes/code-interpreter-v1.toml"],
])("says that %s is not found, and how to make it", async (name, command) => {
  const { message } = await Sandbox.create(name).catch((error) => error);
  expect(message).toContain(`404: template '${name}' not found`);
  expect(message).toContain(command);
  expect(await Template.exists(name)).toBe(false);
});

it("gives a template more tags, and starts a sandbox by each", async () => {
  const { buildId } = await Template.assignTags("probe", ["v1", "stable"]);
  expect(
    await Promise.all(
      ["probe", "probe:default", "probe:v1", "probe:v2"].map((name) => Template.exists(name)),
    ),
  ).toEqual([true, true, true, false]);
  await Template.removeTags("probe", "stable");
  expect(await Template.getTags("probe")).toMatchObject(["default", "v1"].map((tag) => ({ tag, buildId })));
  const box = await Sandbox.create("probe:v1");
  expect((await box.getInfo()).templateId).toBe("probe__v1");
  await box.kill();
  await expect(Template.assignTags("probe", "a b")).rejects.toThrow("cannot name a template");
  await expect(Template.assignTags("missing", "v1")).rejects.toThrow("not found");
});

it("deletes what a template's failed builds have left, with it or alone", async () => {
  const { store } = daemon.services.engine;
  const probe = await store.getTag("probe");
  const tags = ["old", "old__v1.partial", "never.partial", "older.partial"];
  for (const tag of tags) await store.setTag(tag, probe);
  const remove = async (name) =>
    (await fetch(`${daemon.url}/templates/${name}`, { method: "DELETE", headers: { "X-API-KEY": API_KEY } }))
      .status;
  expect([await remove("old"), await remove("never"), await remove("never")]).toEqual([204, 204, 404]);
  expect((await store.listTags()).map(({ tag }) => tag).filter((tag) => tags.includes(tag))).toEqual([
    "older.partial",
  ]);
});
