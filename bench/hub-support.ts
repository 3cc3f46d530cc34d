import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createAccount, createToken, OPERATOR, openHub, setMember } from "../hub/operator.js";
import type { HubLocation } from "../hub/options.js";
import { packagePath } from "../store/package-root.js";

/** A folder and servers that last for one benchmark. */
export class Workbench {
  readonly folder = mkdtempSync(join(tmpdir(), "forkd-bench-"));
  readonly #children: { child: ChildProcess; closed: Promise<unknown> }[] = [];

  /** `forkd hub serve` with its default settings. Returns its URL. */
  serveHub({ data, database }: HubLocation): Promise<string> {
    const args = [packagePath("dist/cli/main.js"), "hub", "serve", "--data", data];
    if (database) args.push("--database", database);
    return this.#serve(process.execPath, (address) => [...args, "--bind", address]);
  }

  /** docker-registry at its fastest: with its cache, and without authentication or logs. */
  serveRegistry(): Promise<string> {
    return this.#serve("docker-registry", (addr) => {
      const config = join(this.folder, "registry.yml");
      const filesystem = { rootdirectory: join(this.folder, "registry") };
      const log = { level: "error", accesslog: { disabled: true } };
      const storage = { filesystem, cache: { blobdescriptor: "inmemory" } };
      writeFileSync(config, JSON.stringify({ version: "0.1", log, storage, http: { addr } }));
      return ["serve", config];
    });
  }

  async #serve(program: string, argsFor: (address: string) => string[]): Promise<string> {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const address = `127.0.0.1:${(probe.address() as AddressInfo).port}`;
    await once(probe.close(), "close");

    const env = { ...process.env, XDG_STATE_HOME: this.folder };
    const child = spawn(program, argsFor(address), { env, stdio: "ignore" });
    await once(child, "spawn");
    this.#children.push({ child, closed: once(child, "close") });
    while (child.exitCode === null && child.signalCode === null) {
      if (await fetch(`http://${address}/v2/`).catch(() => false)) return `http://${address}`;
      await sleep(50);
    }
    throw new Error(`${program} did not start`);
  }

  async close(): Promise<void> {
    for (const { child } of this.#children) child.kill();
    await Promise.allSettled(this.#children.map(({ closed }) => closed));
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** The token of an ordinary user, `member`, who may write to the organisation `team`. */
export async function addMember(location: HubLocation): Promise<string> {
  const hub = await openHub(location);
  await createAccount(hub, OPERATOR, { name: "team", kind: "organisation" });
  await createAccount(hub, OPERATOR, { name: "member" });
  await setMember(hub, OPERATOR, { organisation: "team", user: "member" }, { role: "write" });
  const { secret } = await createToken(hub, OPERATOR, { user: "member" });
  await hub.close();
  return secret;
}

export function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1] ?? Number.NaN;
}
