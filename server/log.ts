import { destination, type Logger, pino } from "pino";

export type LogLevel = "debug" | "info" | "warn" | "error" | "silent";

/** @internal JSON lines on stderr. */
export function createLog(level: LogLevel): Logger {
  const options = {
    level,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };
  // A reader of the log that stalls must not stall the server, or fill its memory.
  return pino(options, destination({ fd: 2, sync: false, maxLength: 16 << 20 }));
}
