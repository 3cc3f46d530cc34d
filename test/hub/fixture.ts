import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { afterAll } from "vitest";
import { openHub } from "../../hub/hub.js";
import { startHub } from "../../hub/index.js";
import { collect } from "../../hub/operations/collect.js";
import { ADMIN_TOKEN, newHubPlace } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { Client } from "./client.js";

export const HOUR = 3_600_000;

const open = [];

afterAll(async () => {
  for (const close of open.splice(0)) await close();
});

/** Runs a suite on a directory with SQLite, and on MinIO with PostgreSQL. */
export function onEachBackEnd(title, body) {
  describeWithPeers([], `${title} (directory, SQLite)`, () => body({}));
  describeWithPeers(["minio", "postgres"], `${title} (MinIO, PostgreSQL)`, () =>
    body({ s3: true, postgres: true }),
  );
}

export function onEachDatabase(title, body) {
  describeWithPeers([], `${title} (SQLite)`, () => body({}));
  describeWithPeers(["postgres"], `${title} (PostgreSQL)`, () => body({ postgres: true }));
}

/** A hub in this process. `inner` is a second handle on its state, as `forkd hub gc` would have. */
export async function newHub({ place, ...backEnds } = {}, options = {}) {
  place ??= await newHubPlace(backEnds);
  const settings = {
    ...place.location,
    bind: "127.0.0.1:0",
    adminToken: ADMIN_TOKEN,
    logLevel: "silent",
    ...options,
  };
  const running = await startHub(settings);
  const inner = await openHub(settings);
  open.push(() => running.stop({ drainMs: 0 }).then(inner.close));
  const { url } = running;
  const admin = new Client(url, ADMIN_TOKEN);
  const token = async (body) => new Client(url, (await admin.api("POST", "/tokens", body)).secret);
  const pathOf = (key) => join(place.location.data, "storage", key);
  const at = (key) => ({ Bucket: place.bucket, Key: `hub/${key}` });

  return {
    ...place,
    ...running,
    place,
    inner,
    admin,
    token,
    host: new URL(url).host,
    anonymous: new Client(url),
    collect: (options) => collect(inner, { graceMs: 0, ...options }),
    /** A new user with a token of full scope, and roles by organisation. */
    async user(name, roles = {}, account = {}) {
      await admin.api("POST", "/accounts", { name, ...account });
      for (const [organisation, role] of Object.entries(roles)) {
        await admin.call("POST", "/api/v1/accounts", { name: organisation, kind: "organisation" });
        await admin.api("PUT", `/accounts/${organisation}/members/${name}`, { role });
      }
      return token({ user: name, scope: "admin" });
    },
    /** Moves all that collection goes by into the past. */
    age: (ms) =>
      inner.db.write(async (tx) => {
        const times = {
          repositories: "created_at",
          repository_blobs: "touched_at",
          manifests: "touched_at",
          uploads: "touched_at",
          tags: "updated_at",
          pending_objects: "lease_until",
        };
        for (const [table, time] of Object.entries(times)) {
          await sql.raw(`update ${table} set ${time} = ${time} - ${ms}`).execute(tx);
        }
      }),
    keyOf: async (digest) => (await place.objects()).find(({ key }) => key.includes(digest.slice(7)))?.key,
    /** Writes an object behind the hub's back or, with null, removes it. */
    async tamper(key, bytes) {
      const { client } = place.minio ?? {};
      if (client)
        await (bytes ? client.putObject({ ...at(key), Body: bytes }) : client.deleteObject(at(key)));
      else if (bytes) writeFileSync(pathOf(key), bytes);
      else rmSync(pathOf(key));
    },
    auditLines: () =>
      readFileSync(join(place.location.data, "audit.jsonl"), "utf8")
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
  };
}
