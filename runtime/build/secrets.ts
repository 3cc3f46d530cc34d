import { ForkdError } from "../../schemas/errors.js";
import type { OpenDisk } from "../../store/operations/open-disk.js";
import { sized, textList, u32 } from "../monitor/wire.js";
import type { KvmVm } from "../vm/kvm-vm.js";
import type { Vm } from "../vm/vm.js";

/** By id. */
export type Secrets = Map<string, Buffer>;

/** About half of the mailbox. */
const PIECE_BYTES = 128 << 10;
/** A shorter text may be anywhere by chance. */
const MIN_SOUGHT_BYTES = 12;
const MAX_SOUGHT_BYTES = 2048;

/** Lets forkd-step fetch these, once, while `work` lasts. native/step/secrets.h says why they avoid the agent. */
export async function offerSecrets(
  vm: Vm,
  variables: string[],
  ofMounts: Buffer[],
  work: () => Promise<void>,
): Promise<void> {
  const { monitor } = (vm as KvmVm).agent;
  const before = monitor.onVolumeRequest;
  let rest = Buffer.concat([textList(variables), u32(ofMounts.length), ...ofMounts.map(sized)]);
  monitor.onVolumeRequest = () => {
    monitor.answerVolume([rest.subarray(0, PIECE_BYTES)]);
    // A guest that goes on asking meets the usual checks.
    if (rest.length === 0) monitor.onVolumeRequest = before;
    rest = rest.subarray(PIECE_BYTES);
  };
  try {
    await work();
  } finally {
    monitor.onVolumeRequest = before;
  }
}

/** Throws if the newest link stores one of the secrets, which its command can have written anywhere. */
export async function checkNoSecret({ map, frames }: OpenDisk, secrets: Secrets): Promise<void> {
  const link = map.chain.links.at(-1)?.index;
  const recipe = JSON.stringify(link?.recipe);
  const sought = [...secrets]
    .map(([id, value]) => ({ id, text: value.toString("latin1").trim().slice(0, MAX_SOUGHT_BYTES) }))
    // What the command itself spells out is no secret.
    .filter(({ text }) => text.length >= MIN_SOUGHT_BYTES && !recipe.includes(text));
  for (const frame of sought.length > 0 ? (link?.frames ?? []) : []) {
    const pages = await frames.load(frame);
    const found = sought.find(({ text }) => pages.includes(text, 0, "latin1"));
    if (!found) continue;
    throw new ForkdError(
      "FORKD_SECRET_FOUND",
      `the secret ${found.id} is still in the guest after this step`,
      {
        hint: "Have the command remove what it wrote, and list the secret's file in .dockerignore. Pass a value that may be stored with --build-arg. `forkd prune` removes the unnamed link.",
      },
    );
  }
}
