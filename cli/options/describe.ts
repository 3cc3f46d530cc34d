import type { Command } from "commander";
import type { SnapshotDetail } from "../../store/local/describe.js";
import type { RemoteDetail } from "../../store/transfer/describe-remote.js";
import { showEvents } from "../daemon/connect.js";
import { addStoreOptions, onStore, type StoreFlags, snapshotName } from "../daemon/store-options.js";
import { showProgress } from "../terminal/progress.js";
import { hubOption, platformOption } from "./common.js";

export const DESCRIBED_SNAPSHOT =
  "a local tag, or a reference; the hub is asked about one that was not fetched";

export interface DescribeFlags extends StoreFlags {
  remote?: boolean;
  platform?: string;
}

/** The flags of the commands that show one snapshot. */
export function addDescribeOptions(command: Command, options?: { isQuiet: boolean }): Command {
  return addStoreOptions(command, options)
    .option("--remote", "ask the hub, even about a reference that was fetched")
    .addOption(platformOption().implies({ remote: true }))
    .addOption(hubOption());
}

export function describeSnapshot(
  typed: string,
  flags: DescribeFlags,
): Promise<SnapshotDetail | RemoteDetail> {
  const { hub, remote, platform } = flags;
  return onStore(flags, {
    async local(store) {
      const { describeTyped } = await import("../../store/operations/describe.js");
      return describeTyped(store, typed, { hub, remote, platform, onProgress: showProgress() });
    },
    async daemon(daemon) {
      const askHub = remote ? "always" : "missing";
      const detail = await daemon.describeSnapshot(snapshotName(typed), {
        askHub,
        platform,
        onProgress: showEvents(),
      });
      return detail as SnapshotDetail | RemoteDetail;
    },
  });
}
