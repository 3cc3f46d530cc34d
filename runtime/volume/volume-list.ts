import { z } from "zod";
import { MAX_VOLUMES, volumeSchema } from "../../schemas/volume.js";
import { MAX_PROCESS_LIST } from "../vm/load-template.js";
import { MAX_OPEN_FILES } from "./budget.js";
import { MAX_NAME } from "./fuse.js";

const id = z.int().min(0);

const savedVolumeSchema = volumeSchema.omit({ host_path: true }).extend({
  id,
  stamp: z.string().optional(),
  /** Only of a folder. */
  state: z
    .object({
      next_id: id,
      nodes: z.array(z.tuple([id, id, z.string().max(MAX_NAME), z.boolean()])),
      files: z.array(z.tuple([id, id, z.int32()])).max(MAX_OPEN_FILES),
    })
    .optional(),
});

/** A volume that a snapshot's guest has mounted. It holds no path of the host, and is untrusted. */
export type SavedVolume = z.infer<typeof savedVolumeSchema>;

export function formatVolumeList(volumes: SavedVolume[]): string {
  const whole = JSON.stringify(volumes);
  if (Buffer.byteLength(whole) <= MAX_PROCESS_LIST) return whole;
  // No fork would read it. Without the names, it loses only its open files.
  return JSON.stringify(
    volumes.map(({ state, ...volume }) => ({
      ...volume,
      state: state && { ...state, nodes: [], files: [] },
    })),
  );
}

/** A list that is damaged counts as empty. What its guest has mounted then fails with ENOTCONN. */
export function parseVolumeList(text = "[]"): SavedVolume[] {
  try {
    return z.array(savedVolumeSchema.loose()).max(MAX_VOLUMES).parse(JSON.parse(text));
  } catch {
    return [];
  }
}
