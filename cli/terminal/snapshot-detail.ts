import { shortDigest } from "../../schemas/digest.js";
import { formatBytes } from "../../schemas/format-bytes.js";
import { formatSettings } from "../../schemas/format-settings.js";
import type { Step } from "../../schemas/recipe.js";
import type { SnapshotDetail } from "../../store/local/describe.js";
import type { RemoteDetail } from "../../store/transfer/describe-remote.js";
import { printFacts, printLine, printTable } from "./output.js";
import { formatTime, statusOf } from "./tag-facts.js";

const MAX_RECIPE_COLUMNS = 72;

export function printDetail(detail: SnapshotDetail | RemoteDetail): void {
  const { platform } = detail;
  const facts = {
    tag: detail.tag,
    digest: detail.digest,
    created: detail.created_at_unix && formatTime(detail.created_at_unix),
    status: statusOf(detail),
    warning: detail.warning,
    platform: platform
      ? `${platform.guest} on ${platform.arch} (${platform.cpu.vendor}), ${platform.vcpus} vCPU, ${platform.memory_mib} MiB`
      : "none: these files were imported, so they cannot be forked",
    files: detail.files.map(({ name, size }) => `${name} (${formatBytes(size)})`).join(", "),
    stored: `${formatBytes(detail.stored_bytes)}, of which ${formatBytes(detail.own_bytes)} in its own link`,
    start_bytes: detail.start_bytes && formatBytes(detail.start_bytes),
    chain_depth: String(detail.chain_depth),
    ...("remote" in detail
      ? {
          to_download: formatBytes(detail.download_bytes),
          platforms: detail.index?.platforms.map(({ name }) => name).join(", "),
        }
      : {
          parent_tag: detail.parent_tag,
          ancestors: detail.ancestors.join(", "),
          dependents: detail.dependents.join(", "),
        }),
  };
  printFacts(facts);
  if (detail.links.length === 0) return;
  printLine("");
  printTable(
    ["DEPTH", "LINK", "STORED", "TAGS", "RECIPE"],
    detail.links.map(({ depth, id, stored_bytes, tags, recipe }) => {
      const steps = recipe.map(formatStep).join("; ").replace(/\s+/g, " ");
      const short = steps.length > MAX_RECIPE_COLUMNS ? `${steps.slice(0, MAX_RECIPE_COLUMNS - 1)}…` : steps;
      return [String(depth), shortDigest(id), formatBytes(stored_bytes), tags.join(", ") || "-", short];
    }),
  );
}

/** The newest link first, with each of its steps in full on a line of its own. */
export function printHistory({ links }: SnapshotDetail | RemoteDetail): void {
  const rows = links.toReversed().flatMap(({ id, stored_bytes, tags, recipe }) => {
    const [last = "", ...earlier] = recipe
      .map((step) => formatStep(step).replace(/\s*\n\s*/g, " "))
      .reverse();
    const link = [shortDigest(id), formatBytes(stored_bytes), tags.join(", ") || "-"];
    return [[...link, last], ...earlier.map((step) => ["", "", "", step])];
  });
  printTable(["LINK", "STORED", "TAGS", "STEP"], rows);
}

function formatStep(step: Step): string {
  if (step.kind === "image") return `image ${step.source ?? ""}`.trimEnd();
  if (step.kind === "copy") return `copy ${step.source}:${step.destination}`;
  if (step.kind === "exec" && !step.command) return `set ${formatSettings(step.defaults)}`.trimEnd();
  if ("code" in step) return `${step.kind} ${step.code}`;
  return "command" in step ? `${step.kind} ${step.command}` : step.kind;
}
