export type { FileInfo, SandboxInfo, SnapshotInfo, TransferResult } from "../../schemas/daemon-api.js";
export type { NetworkSettings } from "../../schemas/network.js";
export { Controller } from "./controller.js";
export { ControllerError } from "./errors.js";
export type { Files } from "./files.js";
export { Sandbox } from "./sandbox.js";
export type * from "./types.js";
