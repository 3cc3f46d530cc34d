// Tries five candidate fixes at once from one branch, and keeps the one whose tests pass as the snapshot `fixed`.
// Usage, with `forkd serve` running: node examples/try-fixes.js [SNAPSHOT]
import { Controller, Sandbox } from "forkd/sdk";

const snapshotTag = process.argv[2] ?? "demo/py-base";
const source = (rule) => `def is_leap(year):\n    return ${rule}\n`;
const tests = `from leap import is_leap
assert [year for year in (1900, 2000, 2023, 2024) if is_leap(year)] == [2000, 2024]
`;
const candidates = [
  "year % 400 == 0",
  "year % 4 == 0 and year % 100 != 0",
  "year % 4 == 0 or year % 400 == 0",
  "year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)",
  "year % 2 == 0",
];

const broken = await Sandbox.with({ snapshotTag }, async (sandbox) => {
  await sandbox.files.write("/project/leap.py", source("year % 4 == 0"));
  await sandbox.files.write("/project/test_leap.py", tests);
  return sandbox.branch();
});

const controller = new Controller();
const infos = await controller.spawnSandboxes({ snapshotTag: broken.tag, n: candidates.length });
const trials = infos.map((info) => new Sandbox(controller, info));
try {
  const passed = await Promise.all(
    trials.map(async (trial, index) => {
      await trial.files.write("/project/leap.py", source(candidates[index]));
      const run = await trial.exec(["python3", "test_leap.py"], { cwd: "/project", timeoutSecs: 120 });
      return run.exit_code === 0;
    }),
  );
  for (const [index, rule] of candidates.entries())
    console.log(`${passed[index] ? "pass" : "FAIL"}  ${rule}`);
  const winner = trials[passed.indexOf(true)];
  if (!winner) throw new Error("no candidate passed");
  console.log(`Kept as ${(await winner.branch({ tag: "fixed", replace: true })).tag}`);
} finally {
  await Promise.all(trials.map((trial) => trial.kill()));
  await controller.deleteSnapshot(broken.tag, { force: true });
}
