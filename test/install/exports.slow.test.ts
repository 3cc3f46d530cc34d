import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { packagePath } from "../../store/package-root.js";

/** The public names. Programs rely on them: a release may add one, but not drop or rename one. */
const PUBLIC = {
  "./store": {
    values: "ForkdError openStore pack pull push scan unpack",
    types: `BlobRef CompactOptions Digest Encryption ErrorCode FileSource Finding ImportOptions IndexSummary Lease
      LinkDetail LinkRef Manifest NewLink PackFormat PackOptions PackResult PagePatch Platform PlatformSummary
      ProgressEvent PruneOptions PrunedItem PullOptions PullResult PushOptions PushResult Recipe ReplaceOptions
      RestoreOptions RestoredFile ScanOptions ScanResult Snapshot SnapshotDetail Step Store TagSummary
      UnpackOptions UnpackResult Verdict VerifyOptions WorkOptions`,
  },
  "./hub": {
    values: "ForkdError collectHub startHub verifyHub",
    types: `CollectOptions CollectReport Damage ErrorCode HubLocation HubOptions LogLevel MirrorOptions ProgressEvent RunningHub
      S3Options VerifyReport WorkOptions`,
  },
  "./runtime": {
    values: "ForkdError openRuntime",
    types: `BakeResult BakeStep BranchOptions BranchResult ErrorCode EvalOptions EvalResult ExecOptions ExecResult
      FetchMode ForkOptions FromImageOptions Limits NetworkRules NetworkSettings PortRequest ProfileOptions ProfileResult
      ProgressEvent PublishedPort Runtime
      RuntimeOptions Sample Sandbox SandboxNetwork SnapshotDiffOptions Volume`,
  },
  "./sdk": {
    values: "Controller ControllerError Sandbox",
    types: `BootRequest BranchMode BranchOptions CallOptions CompactOptions ControllerOptions DescribeOptions DrainResult NodeInfo
      EndedSandbox EvalOptions EvalResult ExecOptions ExecResult FileInfo FileOptions Files ForkOptions Inventory
      NetworkRules Preview PreviewOptions
      MapOptions NetworkSettings PingResult ProcessInfo ProcessOptions Processes ProgressEvent ProgressOptions PullOptions
      PushOptions RemoveResult ResumeOptions SandboxInfo SandboxOptions SnapshotDescription SnapshotInfo
      SandboxLogs SandboxStats SpawnOptions TransferResult Volume WorkspaceInfo`,
  },
};

const { exports } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
const words = (text) => text.match(/\w+/g).sort();

it("the package has these entry points", () => {
  expect(Object.keys(exports).sort()).toEqual([...Object.keys(PUBLIC), "./package.json"].sort());
});

it.each(Object.entries(PUBLIC))("%s exports these names and no others", async (entry, { values, types }) => {
  expect(Object.keys(await import(packagePath(exports[entry].default))).sort()).toEqual(words(values));

  const statements = readFileSync(packagePath(exports[entry].types), "utf8").match(/^export .*/gm);
  const declared = statements.flatMap((statement) => {
    const [, list, name] = /^export (?:type )?\{(.*?)\}|^export declare function (\w+)/.exec(statement) ?? [];
    // `export *` would publish whatever is added to its file.
    expect(list ?? name, statement).toBeDefined();
    return words(list ?? name).filter((word) => word !== "type");
  });
  expect(declared.sort()).toEqual(words(`${values} ${types}`));
});
