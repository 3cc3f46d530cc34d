import { homedir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import type { Environment } from "../settings.js";
import { askHelper } from "./ask-helper.js";
import { type Credential, tokenCredential } from "./credential.js";
import { parseConfig, readConfigFile } from "./read-config-file.js";

/** Docker files its own registry's credentials under this address, for historical reasons. */
const DOCKER_HUB_KEY = "https://index.docker.io/v1/";
/** `docker login` through a browser keeps its OAuth tokens beside the login. No registry takes them. */
const BROWSER_TOKEN_KEY = /^https:\/\/index\.docker\.io\/v1\/(access|refresh)-token$/;

const text = z.string().nullish();
const entrySchema = z.preprocess(
  lowerCaseFields,
  z
    .object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text })
    .nullable(),
);
const authsSchema = z.record(z.string(), entrySchema);
const configSchema = z.preprocess(
  lowerCaseFields,
  z.object({
    auths: authsSchema.nullish(),
    credhelpers: z.record(z.string(), z.string()).nullish(),
    credsstore: text,
  }),
);
const dockercfgSchema = authsSchema.transform((auths) => ({ auths }));

type Config = z.infer<typeof configSchema>;

interface Source {
  name: string;
  read(): Promise<Config | undefined>;
}

/**
 * What Docker, Podman or skopeo would log in to `repository` on `host` with. A source that cannot be read is an
 * error only if no other has a login.
 */
export async function dockerCredential(
  host: string,
  repository: string | undefined,
  env: Environment,
): Promise<Credential | undefined> {
  const parts = [scopeOf(host), ...(repository?.split("/") ?? [])];
  const scopes = parts.map((_, at) => parts.slice(0, parts.length - at).join("/"));
  const faults: unknown[] = [];
  const note = (error: unknown): undefined => void faults.push(error);
  for (const sources of sourcesIn(env)) {
    const configs = await Promise.all(sources.map(({ read }) => read().catch(note)));
    for (const scope of scopes) {
      for (const [at, { name }] of sources.entries()) {
        const credential = await lookUp(configs[at] ?? {}, scope, name, env).catch(note);
        if (credential) return credential;
      }
    }
  }
  if (faults.length > 0) throw faults[0];
  return undefined;
}

/** An earlier group wins. Within one, the longest namespace does, and then the earlier source. */
function sourcesIn(env: Environment): Source[][] {
  const home = env.HOME || homedir();
  const file = (name: string, schema: z.ZodType<Config> = configSchema): Source => ({
    name,
    read: () => readConfigFile(name, schema),
  });
  const name = "DOCKER_AUTH_CONFIG";
  return [
    env.REGISTRY_AUTH_FILE ? [file(env.REGISTRY_AUTH_FILE)] : [],
    [{ name, read: async () => parseConfig(env[name] ?? "", name, configSchema) }],
    [
      file(join(env.DOCKER_CONFIG || join(home, ".docker"), "config.json")),
      file(
        env.XDG_RUNTIME_DIR
          ? join(env.XDG_RUNTIME_DIR, "containers/auth.json")
          : `/run/containers/${process.getuid?.()}/auth.json`,
      ),
      file(join(env.XDG_CONFIG_HOME || join(home, ".config"), "containers/auth.json")),
      file(join(home, ".dockercfg"), dockercfgSchema),
    ],
  ];
}

async function lookUp(
  config: Config,
  scope: string,
  source: string,
  env: Environment,
): Promise<Credential | undefined> {
  const usualKey = scope === "docker.io" ? DOCKER_HUB_KEY : scope;
  const entriesIn = <T>(table: Record<string, T> | null | undefined): [string, T][] =>
    Object.entries(table ?? {})
      .filter(([key]) => scopeOf(key) === scope && !BROWSER_TOKEN_KEY.test(key))
      .sort(([a], [b]) => Number(b === usualKey) - Number(a === usualKey));

  const [helperKey = usualKey, helper = config.credsstore] = entriesIn(config.credhelpers)[0] ?? [];
  // Podman's registries.conf is not read. Helpers know hosts only. Podman files a login with one under the key as it is written.
  if (helper && !scope.includes("/")) {
    for (const server of new Set([usualKey, helperKey])) {
      const helped = await askHelper(helper, server, env);
      if (helped) return helped;
    }
  }
  return entriesIn(config.auths)
    .map(([, entry]) => credentialIn(entry, source))
    .find(Boolean);
}

function credentialIn(entry: z.infer<typeof entrySchema>, source: string): Credential | undefined {
  if (entry?.registrytoken) return { ...tokenCredential(entry.registrytoken, source), kind: "bearer" };
  if (entry?.identitytoken) return { kind: "refresh", secret: entry.identitytoken, source };
  // `echo | base64` adds a line end, but a space may be part of the password.
  const [username, ...rest] = entry?.auth
    ? Buffer.from(entry.auth, "base64")
        .toString()
        .replace(/[\r\n\0]+$/, "")
        .split(":")
    : [entry?.username, entry?.password ?? ""];
  return username ? { kind: "password", username, secret: rest.join(":"), source } : undefined;
}

/** The host that a key stands for, with its namespace if it has one. A URL's path is never a namespace. */
function scopeOf(key: string): string {
  const [, scheme, host = "", path = ""] =
    /^(https?:\/\/)?([^/]*)(.*?)\/*$/s.exec(key.trim().toLowerCase()) ?? [];
  const plainHost = host.replace(/:443$/, "").replace(/^(index|registry-1)\.docker\.io$/, "docker.io");
  return scheme || /^\/v[12]$/.test(path) ? plainHost : plainHost + path;
}

/** These tools are written in Go, which matches the names of fields in any case. */
function lowerCaseFields(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, field]) => [name.toLowerCase(), field]));
}
