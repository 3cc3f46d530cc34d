import { Engine } from "../runtime/engine.js";
import type { RuntimeOptions } from "../runtime/open-runtime.js";
import type { BranchRequest, SnapshotInfo } from "../schemas/daemon-api.js";
import { DAEMON_DEFAULTS } from "../schemas/daemon-defaults.js";
import { createLog, type LogLevel } from "../server/log.js";
import { openStore } from "../store/open-store.js";
import type { Context, DaemonLimits } from "./context.js";
import { Builds } from "./e2b/templates/builds.js";
import type { Fleet } from "./fleet/fleet.js";
import { type FleetOptions, readFleetSettings } from "./fleet/settings.js";
import { parsePreviewUrl } from "./previews/addresses.js";
import { BranchRecords } from "./records/branch-records.js";
import { Records } from "./records/records.js";
import { openStateFile } from "./records/state-file.js";
import { CaptureQueue } from "./sandboxes/capture-queue.js";
import { workLost } from "./sandboxes/errors.js";
import { Launcher } from "./sandboxes/launcher.js";
import { Sandboxes } from "./sandboxes/sandboxes.js";
import { statesInStore } from "./sandboxes/states.js";
import { type VolumeRoot, VolumeRoots } from "./sandboxes/volume-roots.js";
import { Workspaces } from "./sandboxes/workspaces.js";
import { branch } from "./snapshots/branch.js";
import { Collector } from "./snapshots/collector.js";
import { Snapshots } from "./snapshots/snapshots.js";
import { Accounts } from "./users/accounts.js";
import { FetchedSnapshots } from "./users/fetched-snapshots.js";
import { branchToHub } from "./users/hub-snapshots.js";
import { type QuotaLimits, Quotas } from "./users/quotas.js";
import type { User } from "./users/user.js";

export interface ServiceOptions extends RuntimeOptions, FleetOptions, Partial<DaemonLimits>, QuotaLimits {
  /** With `hub`, the hub's accounts may run sandboxes too. */
  users?: "hub" | undefined;
  /** The database of records. By default `daemon/state.db` in the store's home. */
  state?: string | undefined;
  /** For the running sandboxes that would be killed at their deadline. By default `kill`, and in a fleet `pause`. */
  onStop?: "kill" | "pause" | undefined;
  /** The most that unused restored files may take, and likewise users' snapshots. By default only the disk bounds them. */
  cacheSizeBytes?: number | undefined;
  /** What sandboxes may mount as volumes. By default nothing. */
  volumeRoots?: VolumeRoot[] | undefined;
  logLevel?: LogLevel | undefined;
  /** The origin whose subdomains lead to the daemon. By default the one that a client used. */
  previewUrl?: string | undefined;
  /** Whether a sandbox's ports need no token, unless its settings say otherwise. */
  publicPreviews?: boolean | undefined;
}

/** All that the daemon does, with no transport. Its faces only translate. */
export interface Services
  extends Pick<Context, "engine" | "records" | "captures" | "limits" | "log" | "hub" | "noteGarbage"> {
  sandboxes: Sandboxes;
  snapshots: Snapshots;
  workspaces: Workspaces;
  /** Of E2B's templates. */
  builds: Builds;
  /** Undefined for a daemon on its own. */
  fleet: Fleet | undefined;
  previews: { url: URL | undefined; arePublic: boolean };
  /** Undefined if the daemon has no users but its operator. */
  accounts: Accounts | undefined;
  fetched: FetchedSnapshots;
  /** A user's branch goes to the hub. */
  branch(id: string, request: BranchRequest, caller?: User): Promise<SnapshotInfo>;
  volumeRoots: VolumeRoots;
  /** Finishes branches, and pauses or kills each sandbox. Rejects if one is lost that was to be paused. */
  close(): Promise<void>;
}

export async function openServices(options: ServiceOptions = {}): Promise<Services> {
  const fleetSettings = readFleetSettings(options);
  const previewUrl = options.previewUrl ? parsePreviewUrl(options.previewUrl) : undefined;
  const volumeRoots = new VolumeRoots(options.volumeRoots);
  const store = await openStore(options.home);
  const limit = (name: keyof DaemonLimits): number => options[name] ?? DAEMON_DEFAULTS[name];
  const [engine, log] = [new Engine(store, options), createLog(options.logLevel ?? "info")];
  const hub = { hub: options.hub ?? process.env.FORKD_HUB_URL, token: options.token };
  const node =
    fleetSettings &&
    (await (await import("./fleet/open-fleet.js")).openFleet(fleetSettings, { engine, hub, log }));
  const db = node?.db ?? (await openStateFile(store, options.state));
  const noteGarbage = (): void => collector.noteGarbage();
  const records = new Records(db, log, node?.member);
  const context: Context = {
    engine,
    log,
    records,
    branchRecords: new BranchRecords(db),
    fleetBranches: node?.branches,
    states: node?.snapshots ?? statesInStore(store, log, noteGarbage),
    launcher: new Launcher(engine, limit("maxSandboxes"), volumeRoots),
    captures: new CaptureQueue(limit("branchConcurrency")),
    limits: {
      maxSandboxes: limit("maxSandboxes"),
      branchConcurrency: limit("branchConcurrency"),
      maxLifetimeMs: limit("maxLifetimeMs"),
      idleTimeoutMs: limit("idleTimeoutMs"),
      keepPausedMs: limit("keepPausedMs"),
      keepEndedMs: limit("keepEndedMs"),
    },
    quotas: new Quotas(db, records, log, options),
    hub,
    noteGarbage,
    checkWhole: (tag) => snapshots.checkWhole(tag),
  };
  const sandboxes = new Sandboxes(context);
  const fleet = node?.assemble(context, sandboxes);
  const snapshots: Snapshots = new Snapshots(context, sandboxes);
  const fetched = new FetchedSnapshots(store, hub.hub, () => sandboxes.all().map(({ record }) => record));
  context.launcher.onUsersFetch = (reference) => fetched.noteUse(reference);
  const collector = new Collector(store, log, fetched, options.cacheSizeBytes);
  try {
    await context.branchRecords.load(store);
    await collector.start();
    await sandboxes.load();
  } catch (error) {
    await collector.stop();
    await db.close();
    throw error;
  }
  const builds = new Builds(store, log);
  let closing: Promise<void> | undefined;
  const close = (): Promise<void> =>
    sandboxes.stop(options.onStop ?? (fleet ? "pause" : "kill")).finally(async () => {
      await builds.stop();
      await fleet?.leave();
      await collector.stop();
      await engine.close();
      await records.saveOrRetry();
      await db.close();
      if (fleet?.lostAtStop?.length) throw workLost(fleet.lostAtStop);
    });
  const services = { ...context, sandboxes, snapshots };
  return {
    ...services,
    fleet,
    builds,
    volumeRoots,
    workspaces: new Workspaces(store, sandboxes),
    previews: { url: previewUrl, arePublic: options.publicPreviews ?? false },
    accounts: options.users && new Accounts(context.hub.hub),
    fetched,
    branch: async (id, request, caller) =>
      caller ? branchToHub(context, caller, sandboxes.get(id), request) : branch(services, id, request),
    close: () => (closing ??= close()),
  };
}
