import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { commandsIn, forkd, run, storePath, TINY } from "../support.js";

const PACKAGE = "/opt/forkd/node_modules/forkd";
const LIMITED_FORK = `fork --json --tag ${TINY} --cpu-limit 0.5 --memory-limit-mib 64 -- kept`;

function writeAsRoot(path, input) {
  writeFileSync("/tmp/input", input);
  run(["sudo", "install", "-D", "--mode=644", "/tmp/input", path]);
}

/** Runs a script in a new login session, and returns the JSON that it prints last. */
function inSession(script) {
  console.log(script);
  writeFileSync("/tmp/script", `${script}\nexit 0`);
  const session = ["--uid=user", "--property=PAMName=login", `--setenv=FORKD_HOME=${storePath("baked")}`];
  const output = run(["sudo", "systemd-run", "--quiet", "--wait", "--pipe", ...session, "sh", "/tmp/script"]);
  return JSON.parse(output.slice(output.search(/^\{/m)));
}

/** Does as the errors say, where users get no cpu controller, as before systemd 252. */
export function cgroupAdvice({ machine }) {
  writeAsRoot(
    "/etc/systemd/system/user@.service.d/00-old.conf",
    "[Service]\nDelegate=\nDelegate=pids memory\n",
  );
  run(["sudo", "systemctl", "daemon-reload"]);
  // As with a second terminal open: logging out does not end the user's systemd.
  run(["sudo", "loginctl", "enable-linger", "user"]);

  const scope = commandsIn(inSession(`forkd ${LIMITED_FORK}`).error.hint).at(-1);
  const inScope = scope.replace("…", LIMITED_FORK);
  const { message, hint } = inSession(inScope).error;
  assert.match(message, /\.scope has no cpu controller/);
  assert.equal(inSession(`${commandsIn(hint)[0]}\n${inScope}`).children[0].stdout, machine.vendor);
}

/** The manual's commands for a host without systemd. */
export function cgroupByHand({ machine }) {
  const blocks = readFileSync(`${PACKAGE}/docs/guides/forking.md`, "utf8").split(/^```.*$/m);
  const commands = blocks.find((block) => block.includes("export FORKD_CGROUP="));
  assert.equal(inSession(`${commands}forkd ${LIMITED_FORK}`).children[0].stdout, machine.vendor);
}

async function systemctl(verb) {
  run(["sudo", "systemctl", verb, "forkd"]);
  for (let tries = 0; !(await fetch("http://127.0.0.1:8889/healthz").catch(() => {}))?.ok; tries++) {
    assert.ok(tries < 120, "the daemon did not start");
    await setTimeout(1000);
  }
}

/** The shipped unit, unchanged. */
export async function service({ machine, hub }) {
  process.env.FORKD_TOKEN = randomUUID();
  run(["sudo", "useradd", "--system", "forkd"]);
  writeAsRoot("/etc/forkd/token", process.env.FORKD_TOKEN);
  writeAsRoot("/etc/forkd/forkd.env", `FORKD_HUB_URL=${hub.url}\nFORKD_HUB_TOKEN=${hub.token}\n`);
  writeAsRoot("/etc/systemd/system/forkd.service", readFileSync(`${PACKAGE}/deploy/forkd.service`));
  try {
    await systemctl("start");
    const limits = ["--cpu-limit", "1", "--memory-limit-mib", "64"];
    const [{ id }] = forkd(["spawn", "--tag", `hosts/${machine.name}`, ...limits]);
    assert.match(run(["systemctl", "status", "--full", "forkd"]), /forkd-fuse/);
    assert.equal(run(["forkd", "exec", id, "--", "kept"]), machine.vendor);
    run(["forkd", "exec", id, "--", "kept", "changed"]);
    await systemctl("restart");
    assert.equal(run(["forkd", "exec", id, "--", "kept"]), "changed");
    forkd(["kill", id]);
  } finally {
    run(["sudo", "systemctl", "stop", "forkd"]);
    console.log(run(["sudo", "journalctl", "--unit=forkd", "--output=cat"]));
  }
}
