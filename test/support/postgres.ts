import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chownSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { findPeer } from "./peers.js";
import { startOnFreePort } from "./services.js";
import { tempDir } from "./temp.js";

const NOBODY = 65534;

let shared;

/** One real PostgreSQL on loopback for the whole test file. */
export function sharedPostgres() {
  shared ??= startPostgres();
  return shared;
}

export async function startPostgres() {
  const folder = tempDir();
  // It refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH } };
  const data = join(folder, "data");
  // Most real databases sort by a language's rules, not by bytes.
  const locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"];
  execFileSync(
    findPeer("initdb"),
    ["-D", data, "-U", "forkd", "--auth=trust", "--no-sync", ...locale],
    options,
  );

  const urlOf = (port, name) => `postgres://forkd@127.0.0.1:${port}/${name}`;
  const start = (port) =>
    startOnFreePort({
      program: findPeer("postgres"),
      args: (port) => ["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", ""],
      options,
      signal: "SIGQUIT",
      isReady: (port) => query(urlOf(port, "postgres"), "select 1"),
      port,
    });
  let server = await start();
  return {
    /** The URL of a new, empty database. */
    async newDatabase() {
      const name = `test_${randomBytes(6).toString("hex")}`;
      await query(urlOf(server.port, "postgres"), `create database ${name}`);
      return urlOf(server.port, name);
    },
    stop: () => server.stop(),
    async startAgain() {
      server = await start(server.port);
    },
  };
}

export async function query(url, text) {
  const client = new pg.Client(url).on("error", () => {});
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
}
