import { readFileSync } from "node:fs";
import { join } from "node:path";
import { blobsOf, EMPTY_CONFIG, MEDIA_TYPES } from "../../schemas/manifest.js";
import { openStore } from "../../store/open-store.js";
import { atLeastTimes, type Figure } from "../figure.js";
import { check, interleave } from "../measure.js";
import { run, type Workbench } from "../workbench.js";

const ROUNDS = 5;
const SECONDS = 4;
const PATH = "/v2/team/app/manifests/latest";

/** A real snapshot of three links, as its manifest and blobs. */
async function makeSnapshot(bench: Workbench): Promise<{ manifest: Uint8Array; blobs: [string, Buffer][] }> {
  const store = await openStore(bench.newFolder());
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
): Promise<void> {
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
  const stdout = await run(["wrk", "-t1", "-c32", `-d${SECONDS}s`, ...flags, url + PATH]);
  if (/Non-2xx|Socket errors/.test(stdout)) throw new Error(`some requests failed:\n${stdout}`);
  return {
    rate: Number(/Requests\/sec:\s+(\S+)/.exec(stdout)?.[1]),
    requests: Number(/(\d+) requests in/.exec(stdout)?.[1]),
  };
}

/** The hub checks a member's token on a private repository, and audits each request. The peer does neither. */
export async function manifests(bench: Workbench): Promise<Figure[]> {
  const [hub, registry] = [await bench.newHub(), await bench.newRegistry()];
  const accept = { accept: MEDIA_TYPES.manifest };
  const withToken = { ...accept, authorization: `Bearer ${hub.token}` };
  const snapshot = await makeSnapshot(bench);
  await publish(hub.url, withToken, snapshot);
  await publish(registry.url, accept, snapshot);

  let answered = 0;
  const { ours, peer } = await interleave(ROUNDS, {
    ours: async () => {
      const figures = await load(hub.url, withToken);
      answered += figures.requests;
      return figures;
    },
    peer: () => load(registry.url, accept),
  });
  const audited = readFileSync(join(hub.data, "audit.jsonl"), "utf8").split('"manifest.pull"').length - 1;
  check(audited >= answered, `the hub audited ${audited} of ${answered} requests`);
  return [
    {
      work: "Manifest requests, 32 connections, with a token and the audit log",
      unit: "a second",
      ours: ours.rate,
      peer: ["docker-registry", peer.rate],
      target: atLeastTimes(3),
    },
  ];
}
