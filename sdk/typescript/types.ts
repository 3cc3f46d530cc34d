import type { EvalAnswer, ExecAnswer, Pong, PreviewSettings, StreamEvent } from "../../schemas/daemon-api.js";
import type { NetworkSettings } from "../../schemas/network.js";
import type { PackFormat } from "../../schemas/pack.js";
import type { Volume } from "../../schemas/volume.js";

export type ExecResult = ExecAnswer;
export type EvalResult = EvalAnswer;
export type PingResult = Pong;
export type BranchMode = "full" | "diff" | "live";
export type ProgressEvent = Extract<StreamEvent, { type: "notice" | "progress" }>;

export interface ControllerOptions {
  /** By default `FORKD_URL`, or else http://127.0.0.1:8889. */
  baseUrl?: string;
  /** By default `FORKD_TOKEN`. */
  token?: string;
  /** How long the daemon may stay silent, on top of a command's own time limit. By default 60000; 0 for ever. */
  timeoutMs?: number;
  fetch?: typeof fetch;
}

export interface CallOptions {
  /** Makes the call reject with the signal's reason. A command is killed, and code is interrupted. */
  signal?: AbortSignal;
}

export interface ProgressOptions extends CallOptions {
  onProgress?: (event: ProgressEvent) => void;
}

export interface ForkOptions extends CallOptions {
  /** Without one, a sandbox ends once it has been idle for the daemon's `--idle-timeout`. */
  ttlSecs?: number;
}

export interface PreviewOptions extends CallOptions {
  /** Without one, the address lasts as long as the sandbox. */
  ttlSecs?: number;
}

export interface ResumeOptions extends ProgressOptions {
  /** Boots the disk of a state that cannot resume on the daemon's host, without its processes. */
  reboot?: boolean;
}

export interface SpawnOptions extends ForkOptions, ResumeOptions {
  /** A tag or a hub reference. */
  snapshotTag: string;
  n?: number;
  /** Serves in place of its id. No other sandbox or workspace may have it. */
  name?: string;
  pull?: "missing" | "always" | "never";
  /** For a missing snapshot: start at once and download behind, fetch only what is read, or download first. */
  fetchMode?: "background" | "needed" | "whole";
  memoryLimitMib?: number;
  cpuLimit?: number;
  pidsLimit?: number;
  diskLimitMib?: number;
  network?: NetworkSettings;
  previews?: PreviewSettings;
  /** Folders or ext4 images of the daemon's host, each in one of its `--volume-root`s. */
  volumes?: Volume[];
  /** For every command, and the warm interpreter. */
  env?: Record<string, string>;
  metadata?: Record<string, string>;
  onTimeout?: "kill" | "pause";
  /** These four are forkd 0.5's, and change nothing. */
  perChildNetns?: boolean;
  prewarm?: boolean;
  liveFork?: boolean;
  hugepages?: boolean;
}

export type SandboxOptions = Omit<SpawnOptions, "n"> & ControllerOptions;

export interface MapOptions<Value = unknown> extends Omit<SandboxOptions, "name"> {
  /** How many sandboxes exist at once; by default 8. If the daemon has room for fewer, tasks wait for each other. */
  jobs?: number;
  /** Sees each result as its task ends. */
  onResult?: (result: PromiseSettledResult<Value>, index: number) => void;
}

export interface BranchOptions extends CallOptions {
  tag?: string;
  /** Lets the tag move from another snapshot. */
  replace?: boolean;
  /** Every mode stores only what changed. */
  mode?: BranchMode;
  /** With false, and the mode `live`, resolves as soon as the source runs again. */
  wait?: boolean;
  diff?: boolean;
  measure_diff?: boolean;
}

export interface OutputOptions extends CallOptions {
  /** By default 30; 0 for none. */
  timeoutSecs?: number;
  /** How much of each stream the result keeps: at most, and by default, 16 MiB. */
  maxOutputBytes?: number;
  /** Sees text as it comes, never half a character. */
  onStdout?: (text: string) => void;
  onStderr?: (text: string) => void;
  /** Takes the output byte for byte, in place of the result and the two above. More comes once it has settled. */
  onOutput?: (stream: "stdout" | "stderr", bytes: Buffer) => unknown;
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

export interface ProcessOptions extends CallOptions {
  env?: Record<string, string>;
  cwd?: string;
  user?: string;
  /** Gives it a terminal. */
  terminal?: TerminalSize;
  /** Input will be sent with `Processes.write`. */
  openStdin?: boolean;
  timeoutSecs?: number;
}

export interface ExecOptions extends OutputOptions, ProcessOptions {
  stdin?: string;
  onStart?: (pid: number) => void;
}

export interface EvalOptions extends OutputOptions {
  language?: "python" | "node";
}

export interface FileOptions extends CallOptions {
  /** By default the one that commands run as. A relative path starts at this user's home. */
  user?: string;
}

export interface DescribeOptions extends ProgressOptions {
  /** When the hub describes a reference: if it was not fetched, or always. By default never. */
  askHub?: "missing" | "always";
  /** For the hub's answer: `amd` or `intel`. */
  platform?: string;
}

export interface CompactOptions extends ProgressOptions {
  /** An ancestor that stays shared. */
  onto?: string;
  /** Lets the tag move from another snapshot. */
  replace?: boolean;
}

export interface PullOptions extends ProgressOptions {
  /** A local name for it. */
  tag?: string;
  /** Lets `tag` move from another snapshot. */
  replace?: boolean;
  /** Also makes it ready to fork. */
  restore?: boolean;
  /** `amd` or `intel`. By default the snapshot for the daemon's host. */
  platform?: string;
  /** Takes a forkd 0.5 pack without the disk that belongs beside it. */
  withoutSidecar?: boolean;
}

export interface PushOptions extends ProgressOptions {
  /** Keeps the reference's snapshots for other kinds of CPU. */
  addPlatform?: boolean;
  public?: boolean;
  description?: string;
  /** Lets a public push publish links of private repositories. */
  confirmExposure?: boolean;
  /** Fingerprints of the secret scan's findings to accept. */
  allowSecrets?: string[];
  /** Encrypts it to these age recipients. */
  recipients?: string[];
  /** These two are for a pack, which is what a presigned URL gets. */
  format?: PackFormat;
  baseImage?: string;
}
