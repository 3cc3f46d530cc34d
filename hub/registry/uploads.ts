import { randomBytes } from "node:crypto";
import type { Digest } from "../../schemas/digest.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import type { HttpError } from "../../server/errors.js";
import { actorOf, type Caller, requireAccess } from "../accounts/access.js";
import { ensureRepository } from "../catalogue/repository-rows.js";
import type { Queries } from "../db/database.js";
import { hashFor } from "../digests.js";
import { hubError } from "../errors.js";
import type { Hub } from "../hub.js";
import { checkDigest } from "../names.js";
import { holdBlob } from "./blobs.js";
import { discardObjects, newBlobKey, newChunkKey, storeObject } from "./objects.js";
import { checkRoom, withinQuota } from "./quota.js";

/** A request's bytes, with what its headers claim about them. */
export interface Piece {
  body: AsyncIterable<Uint8Array>;
  size: number | undefined;
  /** Where in the blob it starts. */
  start: number | undefined;
}

export interface UploadName {
  repository: string;
  id: string;
}

// An upload is a row and its chunks are objects, so any replica can go on with it.

export async function beginUpload(hub: Hub, caller: Caller, repository: string): Promise<UploadName> {
  requireAccess(caller, repository, "write");
  await hub.reserve?.refill();
  const id = randomBytes(16).toString("hex");
  await hub.db.write(async (tx) => {
    await ensureRepository(tx, repository);
    const row = { id, repository, account: actorOf(caller), size: 0, touched_at: Date.now() };
    await tx.insertInto("uploads").values(row).execute();
  });
  return { repository, id };
}

/** How many bytes the hub has. */
export function uploadedBytes(hub: Hub, caller: Caller, upload: UploadName): Promise<number> {
  return sizeOfUpload(hub.db.read, caller, upload);
}

/** A chunk counts whole or not at all. Returns the upload's new size. */
export async function appendChunk(
  hub: Hub,
  caller: Caller,
  upload: UploadName,
  piece: Piece,
): Promise<number> {
  const start = await sizeOfUpload(hub.db.read, caller, upload);
  checkStart(upload, piece.start ?? start, start);
  checkBlobSize(hub, start + (piece.size ?? 0));
  await checkRoom(hub.db.read, upload.repository, piece.size ?? 0);
  let end = start;
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const bytes of piece.body) {
      end += bytes.length;
      checkBlobSize(hub, end);
      yield bytes;
    }
  }
  const key = newChunkKey(upload.id);
  const commit = async (tx: Queries): Promise<string[]> => {
    checkStart(upload, start, await sizeOfUpload(tx, caller, upload));
    await tx
      .updateTable("uploads")
      .set({ size: end, touched_at: Date.now() })
      .where("id", "=", upload.id)
      .execute();
    if (end === start) return [key];
    await tx
      .insertInto("upload_chunks")
      .values({ key, upload: upload.id, start, size: end - start })
      .execute();
    return [];
  };
  await storeObject(hub, {
    key,
    upload: upload.id,
    body: counted(),
    size: piece.size,
    commit: (tx) => withinQuota(tx, upload.repository, () => commit(tx)),
  });
  return end;
}

/** Joins the staged chunks and the last piece, hashing them on the way. */
export async function finishUpload(
  hub: Hub,
  caller: Caller,
  upload: UploadName,
  text: string | undefined,
  last: Piece,
): Promise<Digest> {
  const staged = await sizeOfUpload(hub.db.read, caller, upload);
  const digest = checkDigest(text);
  checkStart(upload, last.start ?? staged, staged);
  const chunks = await hub.db.read
    .selectFrom("upload_chunks")
    .select(["key", "size"])
    .where("upload", "=", upload.id)
    .where("start", "<", staged)
    .orderBy("start")
    .execute();
  if (chunks.reduce((sum, { size }) => sum + size, 0) !== staged) throw unknownUpload();
  async function* joined(): AsyncGenerator<Uint8Array> {
    for (const { key, size } of chunks) {
      const object = await hub.storage.read(key);
      if (object?.objectSize !== size) {
        object?.body.destroy();
        throw unknownUpload();
      }
      yield* object.body;
    }
    yield* last.body;
  }
  const size = last.size === undefined ? undefined : staged + last.size;
  await checkRoom(hub.db.read, upload.repository, last.size ?? 0, digest);
  await storeBlob(hub, caller, upload.repository, digest, { body: joined(), size, start: 0 }, upload.id);
  return digest;
}

/** An upload in one request. */
export async function uploadBlob(
  hub: Hub,
  caller: Caller,
  repository: string,
  text: string,
  whole: Piece,
): Promise<Digest> {
  requireAccess(caller, repository, "write");
  const digest = checkDigest(text);
  await checkRoom(hub.db.read, repository, whole.size ?? 0, digest);
  await storeBlob(hub, caller, repository, digest, whole, null);
  return digest;
}

export async function cancelUpload(hub: Hub, caller: Caller, upload: UploadName): Promise<void> {
  await sizeOfUpload(hub.db.read, caller, upload);
  await discardObjects(hub, await hub.db.write((tx) => dropUpload(tx, upload.id)));
}

/** Returns the keys of its chunks. */
export async function dropUpload(tx: Queries, id: string): Promise<string[]> {
  const chunks = await tx.deleteFrom("upload_chunks").where("upload", "=", id).returning("key").execute();
  await tx.deleteFrom("uploads").where("id", "=", id).execute();
  return chunks.map(({ key }) => key);
}

/** Takes every byte even of a blob that the hub has: a digest alone must not give access, or news of it. */
async function storeBlob(
  hub: Hub,
  caller: Caller,
  repository: string,
  digest: Digest,
  whole: Piece,
  upload: string | null,
): Promise<void> {
  checkBlobSize(hub, whole.size ?? 0);
  const hash = hashFor(digest);
  let size = 0;
  async function* hashed(): AsyncGenerator<Uint8Array> {
    for await (const bytes of whole.body) {
      size += bytes.length;
      checkBlobSize(hub, size);
      hash.update(bytes);
      yield bytes;
    }
  }
  const findOld = (db: Queries) =>
    db.selectFrom("blobs").selectAll().where("digest", "=", digest).executeTakeFirst();
  const key = newBlobKey(digest);
  let lostKey: string | undefined;

  const check = async (): Promise<void> => {
    const actual = hash.digest();
    if (actual !== digest) {
      throw hubError("DIGEST_INVALID", `the ${size} bytes sent have the digest ${actual}, not ${digest}`);
    }
    const old = await findOld(hub.db.read);
    if (old && (await hub.storage.sizeOf(old.key)) !== size) lostKey = old.key;
  };
  const commit = async (tx: Queries): Promise<string[]> => {
    const dropped = upload === null ? [] : await dropUpload(tx, upload);
    const old = await findOld(tx);
    if (!old) await tx.insertInto("blobs").values({ digest, size, key, is_damaged: 0 }).execute();
    else if (old.is_damaged || old.key === lostKey) {
      await tx.updateTable("blobs").set({ key, is_damaged: 0 }).where("digest", "=", digest).execute();
      dropped.push(old.key);
    } else dropped.push(key);
    await holdBlob(tx, repository, digest);
    return dropped;
  };
  await storeObject(hub, {
    key,
    upload,
    body: hashed(),
    size: whole.size,
    check,
    commit: (tx) => withinQuota(tx, repository, () => commit(tx)),
  });
  hub.audit.note(caller, "blob.push", repository, { digest, size });
}

/** Only the user who began an upload can see it. */
async function sizeOfUpload(db: Queries, caller: Caller, { repository, id }: UploadName): Promise<number> {
  requireAccess(caller, repository, "write");
  if (!/^[0-9a-f]{32}$/.test(id)) throw unknownUpload();
  const row = await db.selectFrom("uploads").selectAll().where("id", "=", id).executeTakeFirst();
  if (row?.repository !== repository || row.account !== caller.user) throw unknownUpload();
  return row.size;
}

export function uploadHeaders({ repository, id }: UploadName, size: number): Record<string, string> {
  return {
    location: `/v2/${repository}/blobs/uploads/${id}`,
    // Clients expect "0-0" of an empty upload.
    range: `0-${Math.max(0, size - 1)}`,
    "docker-upload-uuid": id,
  };
}

function checkStart(upload: UploadName, start: number, size: number): void {
  if (start === size) return;
  throw hubError("BLOB_UPLOAD_INVALID", `the chunk starts at byte ${start}, but the hub has ${size} bytes`, {
    status: 416,
    headers: uploadHeaders(upload, size),
  });
}

function checkBlobSize({ maxBlobBytes }: Hub, size: number): void {
  if (size <= maxBlobBytes) return;
  throw hubError(
    "SIZE_INVALID",
    `the blob has at least ${size} bytes; the limit is ${maxBlobBytes} (${formatBytes(maxBlobBytes)})`,
    { hint: "The hub's operator can raise it with --max-blob-size." },
  );
}

function unknownUpload(): HttpError {
  return hubError("BLOB_UPLOAD_UNKNOWN", "there is no such upload: it has ended, or gc removed it", {
    hint: "Upload the blob again from its start.",
  });
}
