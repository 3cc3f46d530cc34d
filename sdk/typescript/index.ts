export type {
  BootRequest,
  FileInfo,
  SandboxInfo,
  SnapshotInfo,
  TransferResult,
} from "../../schemas/daemon-api.js";
export type { NetworkSettings } from "../../schemas/network.js";
export { Controller } from "./controller.js";
export { ControllerError } from "./errors.js";
export type { Files } from "./files.js";
export { Sandbox } from "./sandbox.js";
export type {
  BranchMode,
  BranchOptions,
  CallOptions,
  ControllerOptions,
  EvalOptions,
  EvalResult,
  ExecOptions,
  ExecResult,
  FileOptions,
  ForkOptions,
  PingResult,
  ProgressEvent,
  ProgressOptions,
  PullOptions,
  PushOptions,
  SandboxOptions,
  SpawnOptions,
} from "./types.js";
