import { ForkdError } from "../../schemas/errors.js";

export function tlsOf({
  tlsCert: cert,
  tlsKey: key,
}: {
  tlsCert?: string;
  tlsKey?: string;
}): { cert: string; key: string } | undefined {
  if (cert && key) return { cert, key };
  if (cert || key) throw new ForkdError("FORKD_USAGE", "--tls-cert and --tls-key go together");
  return undefined;
}

/** Resolves at SIGINT or SIGTERM. A second signal finds no handler, and ends the process at once. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals): void => {
      process.off("SIGINT", stop).off("SIGTERM", stop);
      resolve(signal);
    };
    process.on("SIGINT", stop).on("SIGTERM", stop);
  });
}
