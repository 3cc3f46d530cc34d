// What the store holds of a template: whether it exists, and its tags.

import type { Hono } from "hono";
import { assignTagsSchema, removeTagsSchema } from "../../../schemas/e2b-templates.js";
import type { Services } from "../../services.js";
import { findSource } from "../../users/find-source.js";
import { type Env, readJson } from "../http.js";
import { isUnfinishedOf, notFound, splitName, tagOf, versionOf, withTemplate } from "./names.js";

const NOT_STORED = "the daemon's store does not have it";

export function addTags(app: Hono<Env>, services: Services): void {
  const { snapshots } = services;
  const versionsOf = async (name: string) =>
    (await snapshots.list()).flatMap((info) => {
      const version = info.status === "ready" && versionOf(info.tag, name);
      return version ? [{ ...info, version }] : [];
    });

  // The operator's answer decides whether a program builds the template, so the hub has no say in it.
  // A user's templates are all on the hub.
  app.get("/templates/aliases/:name", async (c) => {
    const typed = c.req.param("name");
    const { caller } = c.var;
    if (caller) await withTemplate(typed, (name) => findSource(caller, name, services.hub));
    else if (typed.includes(":") || (await versionsOf(typed)).length === 0)
      await withTemplate(typed, (name) => snapshots.get(name));
    return c.json({ templateID: splitName(typed).name, public: false });
  });

  app.get("/templates/:name/tags", async (c) => {
    const found = await versionsOf(c.req.param("name"));
    if (found.length === 0) throw notFound(c.req.param("name"), NOT_STORED);
    return c.json(
      found.map(({ version, digest, created_at_unix }) => ({
        tag: version,
        buildID: uuidOf(digest as string),
        createdAt: new Date(created_at_unix * 1000),
      })),
    );
  });

  app.post("/templates/tags", async (c) => {
    const { target, tags } = await readJson(c, assignTagsSchema);
    const { name, version } = splitName(target);
    const digest = await copyTag(
      services,
      tagOf(name, version),
      tags.map((each) => tagOf(name, each)),
    );
    return c.json({ tags, buildID: uuidOf(digest) }, 201);
  });

  app.delete("/templates/tags", async (c) => {
    const { name, tags } = await readJson(c, removeTagsSchema);
    const found = await versionsOf(name);
    if (found.length === 0) throw notFound(name, NOT_STORED);
    for (const { tag, version } of found)
      if (tags.includes(version)) await snapshots.delete(tag, { force: true });
    return c.body(null, 204);
  });

  // A snapshot of a sandbox is deleted here too.
  app.delete("/templates/:name", async (c) => {
    const name = c.req.param("name");
    const unfinished = (await snapshots.list()).filter(({ tag }) => isUnfinishedOf(tag, name));
    const tags = (await versionsOf(name)).map(({ tag }) => tag);
    // First, since they may lie over the others. They hold only steps for reuse, so nothing depends on them.
    for (const { tag } of unfinished) await snapshots.delete(tag, { force: true });
    for (const tag of tags.length + unfinished.length > 0 ? tags : [name]) await snapshots.delete(tag);
    return c.body(null, 204);
  });
}

/** Resolves to the digest that all of them then name. */
export async function copyTag({ engine, snapshots }: Services, from: string, to: string[]): Promise<string> {
  const snapshot = await engine.store.getTag(from);
  if (!snapshot) throw notFound(from, NOT_STORED);
  for (const tag of to.filter((each) => each !== from))
    await snapshots.create(tag, { replace: true }, () =>
      engine.store.setTag(tag, snapshot, { replace: true }),
    );
  return snapshot.digest;
}

/** Python's client parses a build's id. */
function uuidOf(digest: string): string {
  return digest.slice(-32).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
