import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { verifyHub } from "../../hub/index.js";
import { startForkd } from "../support/cli.js";
import { startTestHub } from "../support/hub.js";
import { describeWithPeers } from "../support/peers.js";
import { own } from "../support/services.js";
import { makeChain, noise } from "../support/snapshots.js";
import { tempDir } from "../support/temp.js";
import { newUser } from "../support/transfers.js";
import { artifactOf, Client, digestOf } from "./client.js";
import { HOUR, newHub } from "./fixture.js";

// The seed fixes what is pushed, deleted and killed, and after how long. The rest is up to the scheduler.
const ROUNDS = Number(process.env.FORKD_SOAK_ROUNDS ?? 8);
const SEED = process.env.FORKD_SOAK_SEED ?? "soak";
const KILL_EVERY = 4;
const LIVE_TAGS = 6;

function dice(name) {
  let count = 0;
  return (sides) => noise(`${SEED} ${name} ${count++}`, 4).readUInt32LE() % sides;
}

/** A dead replica, and an upload or blob that collection took, are expected. Any other refusal is a fault. */
function isSetback(error) {
  if (!error.answer) return error.message === "fetch failed" || error.message === "terminated";
  return /^(404 BLOB_UPLOAD_UNKNOWN|400 MANIFEST_BLOB_UNKNOWN|503 UNAVAILABLE)$/.test(error.answer.outcome);
}

/** Each request goes to either replica, so one upload is often shared between them. */
async function sendBlob(any, roll, repository, bytes) {
  const digest = digestOf(bytes);
  const uploads = `/v2/${repository}/blobs/uploads/`;
  const way = roll(4);
  if (way === 0 && (await any().call("HEAD", `/v2/${repository}/blobs/${digest}`)).status === 200) return;
  if (way === 1) return any().pushBlob(repository, bytes);
  const { status, headers } = await any().ok("POST", way === 2 ? `${uploads}?mount=${digest}` : uploads);
  if (status === 201) return;
  const half = bytes.length >> 1;
  await any().ok("PATCH", headers.location, bytes.subarray(0, half));
  await any().ok("PUT", `${headers.location}?digest=${digest}`, bytes.subarray(half));
}

async function soak(backEnds) {
  const hub = await newHub(backEnds);
  const replicas = await Promise.all([0, 1].map(() => startTestHub({ place: hub.place })));
  const clients = replicas.map(({ url, token }) => new Client(url, token));
  const author = await newUser(replicas[0].url, { FORKD_HUB_TOKEN: replicas[0].token });
  const stages = await makeChain(author.store, { tags: ["a", "b", "c", "d"], pages: 4 });
  const acknowledged = new Map();
  const tally = {
    pushes: 0,
    setbacks: 0,
    deletions: 0,
    collections: 0,
    collected_blobs: 0,
    kills: 0,
    pulls: 0,
  };

  const persistently = async (work) => {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (!isSetback(error)) throw error;
        tally.setbacks++;
        await sleep(20);
      }
    }
  };
  const acknowledge = (repository, tag, digest) => {
    acknowledged.set(tag, { repository, digest });
    tally.pushes++;
  };

  async function pushArtifact(tag) {
    const roll = dice(tag);
    const any = () => clients[roll(2)];
    const repository = `soak/r${roll(3)}`;
    // Few shared layers, so that one is often dying just as another push counts on it.
    const layers = [noise(`shared ${roll(12)}`, 3000), noise(tag, roll(10) === 0 ? 1_200_000 : 2000)];
    const manifest = artifactOf(layers);
    let wanted = [Buffer.from("{}"), ...layers];
    await persistently(async () => {
      for (; wanted.length > 0; wanted.shift()) await sendBlob(any, roll, repository, wanted[0]);
      await any()
        .ok("PUT", `/v2/${repository}/manifests/${tag}`, manifest)
        .catch((error) => {
          const missing = error.answer?.json.errors.map(({ detail }) => detail?.digest) ?? [];
          wanted = [Buffer.from("{}"), ...layers].filter((bytes) => missing.includes(digestOf(bytes)));
          throw error;
        });
    });
    acknowledge(repository, tag, digestOf(manifest));
  }

  async function pushSnapshot(tag) {
    const roll = dice(tag);
    const { snapshot } = stages[roll(stages.length)];
    const { host, url } = replicas[roll(2)];
    const repository = `soak/s${roll(3)}`;
    await author.push(snapshot, `${host}/${repository}:${tag}`, { hub: url });
    acknowledge(repository, tag, snapshot.digest);
  }

  async function deleteSome(roll) {
    const tags = [...acknowledged.keys()];
    while (tags.length > LIVE_TAGS) {
      const [tag] = tags.splice(roll(tags.length), 1);
      const { repository } = acknowledged.get(tag);
      acknowledged.delete(tag);
      await sleep(roll(20));
      const { status } = await persistently(() =>
        clients[roll(2)].call("DELETE", `/v2/${repository}/manifests/${tag}`),
      );
      // A replica may have died between doing it and saying so.
      expect([202, 404]).toContain(status);
      tally.deletions++;
    }
  }

  async function collectTwice(roll) {
    for (let run = 0; run < 2; run++) {
      await sleep(roll(100));
      const { blobs } = await hub.collect({ graceMs: 0 });
      tally.collected_blobs += blobs;
      tally.collections++;
    }
  }

  async function killReplica(roll) {
    const at = roll(2);
    await sleep(roll(200));
    await replicas[at].stop("SIGKILL");
    tally.kills++;
    replicas[at] = await startTestHub({ place: hub.place, args: ["--bind", replicas[at].host] });
  }

  async function killCollector(roll) {
    const child = startForkd(["hub", "gc", "--grace", "0", ...hub.flags], hub.env, { stdio: "ignore" });
    const stop = own(child);
    await sleep(300 + roll(900));
    expect([0, null]).toContain(await stop("SIGKILL"));
  }

  const pullAll = async (client, entries) => {
    for (const [tag, { repository, digest }] of entries) {
      expect(await client.pull(repository, tag), `${repository}:${tag}`).toBe(digest);
      tally.pulls++;
    }
  };

  for (let round = 1; round <= ROUNDS; round++) {
    await Promise.all([
      ...[1, 2, 3].map((n) => pushArtifact(`a${round}.${n}`)),
      pushSnapshot(`s${round}`),
      deleteSome(dice(`delete ${round}`)),
      collectTwice(dice(`collect ${round}`)),
      round % KILL_EVERY === 0 && killReplica(dice(`kill ${round}`)),
      round % KILL_EVERY === 2 && killCollector(dice(`kill ${round}`)),
    ]);
    await pullAll(clients[round % 2], acknowledged);
  }
  expect((await verifyHub(hub.location)).damaged).toEqual([]);

  // Nothing leaks either, once the leases of the killed have run out.
  for (const [tag, { repository }] of acknowledged)
    await hub.admin.ok("DELETE", `/v2/${repository}/manifests/${tag}`);
  await hub.age(HOUR);
  await hub.collect();
  expect(await hub.objects()).toEqual([]);
  return tally;
}

const SETUPS = [
  ["MinIO and PostgreSQL", ["minio", "postgres"], { s3: true, postgres: true }],
  ["a directory and SQLite", [], {}],
];

for (const [title, peers, backEnds] of SETUPS) {
  describeWithPeers(peers, `two replicas on ${title}`, () => {
    it(`lose no acknowledged push in ${ROUNDS} rounds of push, delete, collect and kill`, {
      timeout: 180_000 + ROUNDS * 10_000,
    }, async () => {
      const tally = await soak(backEnds);
      console.log(`${title}: ${JSON.stringify(tally)}`);
      expect(tally.pushes).toBe(ROUNDS * 4);
      expect(tally.collected_blobs).toBeGreaterThan(0);
    });
  });
}

describeWithPeers(["minio", "postgres"], "a replica", () => {
  it("finishes the upload of one that was killed, and honours what another revoked", async () => {
    const first = await startTestHub({ s3: true, postgres: true });
    const second = await newHub({ place: first.place }, { data: tempDir() });
    const { secret, token } = await new Client(first.url, first.token).api("POST", "/tokens", {});
    const [before, after] = [first, second].map(({ url }) => new Client(url, secret));
    const upload = await before.beginUpload("a/b");
    await before.ok("PATCH", upload, "begun here, ");
    await after.ok("GET", "/v2/");
    await first.stop("SIGKILL");

    expect((await after.ok("GET", upload)).headers.range).toBe("0-11");
    const { headers } = await after.ok(
      "PUT",
      `${upload}?digest=${digestOf("begun here, ended there")}`,
      "ended there",
    );
    expect(String((await after.ok("GET", headers.location)).bytes)).toBe("begun here, ended there");
    expect((await first.run(["token", "revoke", token.id])).code).toBe(0);
    expect(await after.outcome("GET", "/v2/")).toBe("401 UNAUTHORIZED");
  });
});
