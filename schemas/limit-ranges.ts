/** The least and the most that each limit of a child may be. All but `cpus` are whole numbers. */
export const LIMIT_RANGES = {
  memoryMib: [8, 2 ** 20],
  cpus: [0.01, 64],
  pids: [4, 2 ** 22],
  diskMib: [1, 2 ** 22],
} as const;
