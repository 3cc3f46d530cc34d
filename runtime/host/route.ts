import { accessSync, constants, readFileSync } from "node:fs";
import { ForkdError, hasErrno } from "../../schemas/errors.js";

/** Where the monitor runs: on this host's KVM, or inside QEMU with emulated AMD-V. */
export type Route = "direct" | "emulated";

/** A /dev/kvm without these is a software hypervisor, which runs the probe guest but not stock Linux. */
export function hardwareVirtualisation(
  cpuinfo = readFileSync("/proc/cpuinfo", "latin1"),
): string | undefined {
  const flags = /^flags\s*:(.*)$/m.exec(cpuinfo)?.[1]?.split(" ") ?? [];
  if (flags.includes("vmx")) return "VT-x";
  return flags.includes("svm") ? "AMD-V" : undefined;
}

/** Why this process cannot use /dev/kvm, if it cannot. */
export function kvmProblem(): ForkdError | undefined {
  try {
    accessSync("/dev/kvm", constants.R_OK | constants.W_OK);
    return undefined;
  } catch (cause) {
    const [message, remedy] = hasErrno(cause, "ENOENT")
      ? ["/dev/kvm does not exist", "Load kvm_intel or kvm_amd (in a container, pass in /dev/kvm)"]
      : ["this user may not open /dev/kvm", "Run `sudo usermod -aG kvm $USER` and log in again"];
    return new ForkdError("FORKD_HOST_UNFIT", message, {
      hint: `${remedy}, or set FORKD_ROUTE=emulated for a much slower way.`,
      cause,
    });
  }
}

/** `wanted` is FORKD_ROUTE or its like. */
export function chooseRoute(guest: string, wanted: string | undefined): Route {
  const route = wanted?.trim().toLowerCase();
  if (route === "direct" || route === "emulated") return route;
  if (route && route !== "auto") {
    throw new ForkdError("FORKD_BAD_INPUT", `there is no route ${JSON.stringify(wanted)}`, {
      hint: "Set FORKD_ROUTE to auto, direct or emulated.",
    });
  }
  if (guest === "probe") return kvmProblem() ? "emulated" : "direct";
  return hardwareVirtualisation() ? "direct" : "emulated";
}
