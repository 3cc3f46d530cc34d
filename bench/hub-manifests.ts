// Manifest requests a second, beside docker-registry. Usage: node dist/bench/hub-manifests.js
// Needs wrk and docker-registry. The hub checks a member's token on a private repository, and audits each
// request. docker-registry runs with no authentication and no log. Prints JSON.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { blobsOf, EMPTY_CONFIG, MEDIA_TYPES } from "../schemas/manifest.js";
import { openStore } from "../store/index.js";
import { addMember, median, Workbench } from "./hub-support.js";

const ROUNDS = 5;
const SECONDS = 4;
const PATH = "/v2/team/app/manifests/latest";

const bench = new Workbench();

/** A real snapshot of three links, as its manifest and blobs. */
async function makeSnapshot(): Promise<{ manifest: Uint8Array; blobs: [string, Buffer][] }> {
  const store = await openStore(join(bench.folder, "store"));
  const lease = await store.lease();
  const link = (text: string) => {
    const file = (name: string) => ({ kind: "bytes", data: Buffer.from(name + text) }) as const;
    return {
      files: { "rootfs.ext4": file("disk"), "memory.bin": file("memory") },
      recipe: [],
      platform: undefined,
    };
  };
  let snapshot = await lease.addLink({ ...link("base"), parent: undefined });
  for (const name of ["numpy", "pandas"]) snapshot = await lease.addLink({ ...link(name), parent: snapshot });
  const blobs = blobsOf(snapshot).map(({ digest }): [string, Buffer] => [
    digest,
    readFileSync(store.blobs.path(digest)),
  ]);
  await lease.close();
  return {
    manifest: snapshot.manifestBytes,
    blobs: [...blobs, [EMPTY_CONFIG.digest, Buffer.from(EMPTY_CONFIG.text)]],
  };
}

async function publish(
  url: string,
  headers: Record<string, string>,
  snapshot: Awaited<ReturnType<typeof makeSnapshot>>,
) {
  const call = async (
    target: string | URL,
    method: string,
    body?: Uint8Array,
    type = "application/octet-stream",
  ) => {
    const answer = await fetch(target, { method, body, headers: { ...headers, "content-type": type } });
    if (!answer.ok) throw new Error(`${method} ${target}: ${answer.status} ${await answer.text()}`);
    return answer;
  };
  for (const [digest, bytes] of snapshot.blobs) {
    const begun = await call(`${url}/v2/team/app/blobs/uploads/`, "POST");
    const upload = new URL(begun.headers.get("location") ?? "", url);
    upload.searchParams.set("digest", digest);
    await call(upload, "PUT", bytes);
  }
  await call(url + PATH, "PUT", snapshot.manifest, MEDIA_TYPES.manifest);
  const served = Buffer.from(await (await call(url + PATH, "GET")).arrayBuffer());
  if (!served.equals(snapshot.manifest)) throw new Error(`${url} served another manifest`);
}

async function load(
  url: string,
  headers: Record<string, string>,
): Promise<{ rate: number; requests: number }> {
  const flags = Object.entries(headers).flatMap(([name, value]) => ["-H", `${name}: ${value}`]);
  const { stdout } = await promisify(execFile)("wrk", ["-t1", "-c32", `-d${SECONDS}s`, ...flags, url + PATH]);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(`some requests failed:\n${stdout}`);
  return {
    rate: Number(/Requests\/sec:\s+(\S+)/.exec(stdout)?.[1]),
    requests: Number(/(\d+) requests in/.exec(stdout)?.[1]),
  };
}

try {
  const data = join(bench.folder, "hub");
  const accept = { accept: MEDIA_TYPES.manifest };
  const withToken = { ...accept, authorization: `Bearer ${await addMember({ data })}` };
  const hub = await bench.serveHub({ data });

  const registry = await bench.serveRegistry();
  const snapshot = await makeSnapshot();
  await publish(hub, withToken, snapshot);
  await publish(registry, accept, snapshot);
  const ours = [];
  const theirs = [];
  for (let round = 0; round < ROUNDS; round++) {
    ours.push(await load(hub, withToken));
    theirs.push(await load(registry, accept));
  }

  const answered = ours.reduce((sum, { requests }) => sum + requests, 0);
  const audited = readFileSync(join(data, "audit.jsonl"), "utf8").split('"manifest.pull"').length - 1;
  if (audited < answered) throw new Error(`the hub audited ${audited} of ${answered} requests`);
  const [forkd = 0, peer = 0] = [ours, theirs].map((runs) =>
    Math.round(median(runs.map(({ rate }) => rate))),
  );
  const ratio = Number((forkd / peer).toFixed(2));
  console.log(JSON.stringify({ forkd_per_second: forkd, docker_registry_per_second: peer, ratio }, null, 2));
} finally {
  await bench.close();
}
