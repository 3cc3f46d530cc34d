import { z } from "zod";

export const MAX_VCPUS = 64;
export const MAX_MEMORY_MIB = 1024 * 1024;

/** What a host must offer to resume a snapshot. Files from another monitor have no platform. */
export const platformSchema = z.object({
  arch: z.string().max(32),
  /** `linux`, or `probe` for the tiny guest that tests and benchmarks use. */
  guest: z.string().max(32),
  state_version: z.int().positive(),
  device_layout: z.int().positive(),
  agent_protocol: z.int().positive(),
  cpu: z.object({
    vendor: z.string().max(12),
    features: z.array(z.string().max(32)).max(1024),
    tsc_khz: z.int().nonnegative(),
  }),
  vcpus: z.int().min(1).max(MAX_VCPUS),
  memory_mib: z.int().min(1).max(MAX_MEMORY_MIB),
});

export type Platform = z.infer<typeof platformSchema>;
