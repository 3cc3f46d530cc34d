/** The runtime's side of native/common/agent_protocol.h. */
export const AGENT_PROTOCOL = 1;
export const MAX_AGENT_PAYLOAD = 1 << 20;
/** How much of a file or of a program's input goes into one request. */
export const CHUNK_SIZE = 256 << 10;

export const AgentMessage = {
  resume: 1,
  quiesce: 2,
  continue: 3,
  ping: 4,
  spawn: 5,
  input: 6,
  closeInput: 7,
  signal: 8,
  resize: 9,
  throttle: 10,
  open: 11,
  write: 12,
  read: 13,
  close: 14,
  makeDirectory: 15,
  makeSymlink: 16,
  stat: 17,
  list: 18,
  remove: 19,
  rename: 20,
  attachVolume: 21,
  probe: 63,
  done: 64,
  error: 65,
  booted: 66,
  output: 67,
  exit: 68,
} as const;

export function* chunksOf(bytes: Uint8Array): Generator<Uint8Array> {
  for (let at = 0; at < bytes.length; at += CHUNK_SIZE) yield bytes.subarray(at, at + CHUNK_SIZE);
}
