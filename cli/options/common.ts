import { InvalidArgumentError, Option } from "commander";
import { FETCH_MODES } from "../../schemas/fetch-mode.js";
import { DEFAULT_HUB_URL } from "../../schemas/hub-url.js";

export function jsonOption(): Option {
  return new Option("--json", "print the result as JSON");
}

export function hubOption(): Option {
  return new Option("--hub <url>", `the hub for references without a host (default: ${DEFAULT_HUB_URL})`).env(
    "FORKD_HUB_URL",
  );
}

/** A parser for an option that takes a whole number in a range. */
export function integerIn(min: number, max: number): (typed: string) => number {
  return (typed) => {
    const value = /^\s*\d+\s*$/.test(typed) ? Number(typed) : Number.NaN;
    if (value >= min && value <= max) return value;
    throw new InvalidArgumentError(`Give a whole number from ${min} to ${max}.`);
  };
}

export function pullOption(): Option {
  return new Option("--pull <when>", "when to ask the hub for the snapshot. A local tag is never replaced")
    .choices(["missing", "always", "never"])
    .default("missing");
}

export function languageOption(): Option {
  return new Option(
    "--language <name>",
    "the language of the code (default: that of the snapshot's last eval step, or python)",
  ).choices(["python", "node"]);
}

export function rebootOption(): Option {
  return new Option(
    "--reboot",
    "if a stored sandbox cannot resume on this CPU, boot its disk instead, losing its memory and processes",
  );
}

/** An option that may be given several times, and gathers its values. */
export function repeatable(flags: string, description: string): Option {
  return new Option(flags, `${description}; repeatable`).argParser((value, earlier: string[] = []) => [
    ...earlier,
    value,
  ]);
}

export function platformOption(): Option {
  return new Option(
    "--platform <name>",
    "amd or intel: which of the reference's snapshots to use (default: the one for this host's CPU)",
  );
}

export function fetchOption(): Option {
  return new Option(
    "--fetch <mode>",
    "for a missing snapshot: start at once and download the rest in the background, start at once and fetch only what is needed, or download it whole first",
  ).choices(FETCH_MODES);
}
