import { appendFile, readFile } from "node:fs/promises";
import { ForkdError } from "../../schemas/errors.js";
import { encodeManifest } from "../../schemas/manifest.js";
import type { Platform } from "../../schemas/platform.js";
import type { WorkOptions } from "../../schemas/progress.js";
import type { Recipe, Step } from "../../schemas/recipe.js";
import { cameEncrypted, markEncrypted } from "../../store/local/came-encrypted.js";
import type { Lease } from "../../store/local/lease.js";
import type { Store } from "../../store/open-store.js";
import { parseSnapshot, type Snapshot } from "../../store/snapshot.js";
import { AGENT_PROTOCOL } from "../agent/protocol.js";
import type { Hosts } from "../host/hosts.js";
import { nativeProgram } from "../host/native-program.js";
import { writeCpio } from "../kernel/cpio.js";
import type { NetworkOptions } from "../network/plan.js";
import { envList, guestDefaults, withSettings } from "../vm/guest-defaults.js";
import { type MachineOptions, storeDisk, withBootedVm } from "./boot.js";
import { finishBake } from "./finish.js";
import type { BakeStep } from "./steps.js";

/**
 * Makes what can be made of a snapshot that cannot resume here, or needs another size: boots its disk, replays its
 * warm steps, and names the result `tag`. It needs only the snapshot's indexes and disk blobs.
 */
export async function reboot(
  store: Store,
  hosts: Hosts,
  lease: Lease,
  original: Snapshot,
  options: WorkOptions & NetworkOptions & Omit<MachineOptions, "cpu"> & { tag: string },
): Promise<Snapshot> {
  const platform = original.platform as Platform;
  const { memoryMib = platform.memory_mib, vcpus = platform.vcpus } = options;
  const recipes = await store.recipes(original);
  const steps = recipes.flat();
  const { "rootfs.ext4": disk, vmlinux, initrd } = await lease.extractDisk(original, options);
  if (!disk || !vmlinux || !initrd) {
    throw new ForkdError("FORKD_NOT_BOOTABLE", "the snapshot lacks its disk or its kernel", {
      hint: "`forkd snapshot-info` lists its files.",
    });
  }
  // A later archive's /init replaces an earlier one's.
  if (platform.agent_protocol !== AGENT_PROTOCOL) {
    await appendFile(initrd, writeCpio([{ path: "init", data: await readFile(nativeProgram("guest")) }]));
  }

  // An untouched image is whole without its memory, so the new chain can share it.
  const first = original.links.slice(0, 1);
  const isShared = first[0]?.data.every(({ group }) => group === "disk") && recipes[0]?.length === 1;
  const parent = isShared ? parseSnapshot(encodeManifest({ links: first, platform: undefined })) : undefined;
  const cold = steps.slice(isShared ? 1 : 0).flatMap(coldPart);
  const files = { "rootfs.ext4": disk, vmlinux, initrd };
  const root = await storeDisk(lease, files, cold, parent, options);
  const { snapshot } = await withBootedVm(
    store,
    hosts,
    { guest: "linux", files, root },
    // The snapshot's steps get no more network than its children will.
    { ...options, memoryMib, vcpus, network: { ...options.network, publish: [] } },
    (vm) =>
      finishBake(store, lease, vm, [{ kind: "boot", instead_of: original.digest }], {
        ...options,
        steps: warmParts(steps),
      }),
  );
  if (cameEncrypted(store.home, original)) await markEncrypted(store.home, snapshot);
  return snapshot;
}

/** What the disk and the defaults owe to a step. */
function coldPart(step: Step): Recipe {
  if (step.kind !== "eval" && step.kind !== "start") return step.kind === "boot" ? [] : [step];
  return step.defaults ? [{ kind: "exec", command: "", defaults: step.defaults }] : [];
}

/** The boot has the last defaults, so a service gets those of its own time as settings. */
function warmParts(steps: Recipe): BakeStep[] {
  const lastChange = steps.findLastIndex((step) => "defaults" in step);
  return steps.flatMap((step, index): BakeStep[] => {
    if (step.kind !== "eval" && step.kind !== "start") return [];
    const { defaults: _defaults, folders: _folders, ...warm } = step;
    if (warm.kind === "eval" || index >= lastChange) return [warm];
    const { env, cwd = "", user = "" } = withSettings(guestDefaults([steps.slice(0, index + 1)]), warm);
    return [{ ...warm, env: envList(env), workdir: cwd, user }];
  });
}
