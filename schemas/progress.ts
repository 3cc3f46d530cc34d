/** What long work reports as it goes. Library code never prints; it calls one of these. */
export type ProgressEvent =
  /** A line worth showing once, such as which route the host takes. */
  | { kind: "notice"; message: string }
  /** `done` of `total` bytes of the task named `label`. A task's last event has `done === total`. */
  | { kind: "bytes"; label: string; done: number; total: number }
  /** What a bake step printed. */
  | { kind: "output"; data: Uint8Array };

export interface WorkOptions {
  onProgress?: ((event: ProgressEvent) => void) | undefined;
  signal?: AbortSignal | undefined;
}
