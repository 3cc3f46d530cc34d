// The ways to get a hub's token other than by a password: a browser, or a CI job's own identity.
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { callHub } from "../../registry/call-hub.js";
import { Connections } from "../../registry/http/connections.js";
import type { Registry } from "../../registry/registry.js";
import { hasStatus } from "../../registry/registry-error.js";
import { type RegistryOptions, readLimits } from "../../registry/settings.js";
import { withRegistry } from "../../registry/with-registry.js";
import { ForkdError } from "../../schemas/errors.js";
import { type HubInfo, hubInfoSchema } from "../../schemas/hub-api/operations.js";
import { jobTokenSchema, loginOutcomeSchema, loginRequestSchema } from "../../schemas/hub-api/sign-on.js";

const POLL_MS = 1000;
const MAX_ANSWER_BYTES = 1 << 20;

export function tokenName(): string {
  return `forkd login on ${hostname()}`.slice(0, 100);
}

/** Undefined for another kind of registry, and where nothing answers. The login that follows reports that. */
export function askHub(options: RegistryOptions): Promise<HubInfo | undefined> {
  return withRegistry(undefined, { ...options, credential: null, failFast: true }, hubInfo).catch((error) => {
    if (error instanceof ForkdError) return undefined;
    throw error;
  });
}

/** Waits until the user has confirmed the code that `show` is given, at its address. */
export function tokenByBrowser(
  options: RegistryOptions,
  show: (url: string, code: string) => void,
): Promise<string> {
  return withRegistry(undefined, { ...options, credential: null }, async (registry) => {
    await requireNewHub(registry, "a browser");
    const body = { name: tokenName() };
    const { secret, code } = await callHub(registry, {
      method: "POST",
      path: "login/requests",
      body,
      answer: loginRequestSchema,
    });
    show(registry.transport.url(`login/confirm?code=${code}`).href, code);
    for (;;) {
      await sleep(POLL_MS, undefined, { signal: options.signal });
      const { issued } = await callHub(registry, {
        method: "POST",
        path: "login/collect",
        body: { secret },
        answer: loginOutcomeSchema,
      });
      if (issued) return issued.secret;
    }
  });
}

/** Trades a CI job's OpenID Connect token. Without one, GitHub Actions is asked for it. */
export function tokenForJob(options: RegistryOptions, idToken?: string): Promise<string> {
  return withRegistry(undefined, { ...options, credential: null }, async (registry) => {
    await requireNewHub(registry, "a CI job's token");
    // The audience is the address that was typed. A hub that could name it could ask for another service's.
    const body = { id_token: idToken ?? (await gitHubIdToken(registry.transport.base.origin, options)) };
    try {
      return (await callHub(registry, { method: "POST", path: "login/ci", body, answer: jobTokenSchema }))
        .secret;
    } catch (error) {
      // The hub's own words say what is wrong with the token. The client's would say that none was sent.
      throw hasStatus(error, 401) ? ((error as Error).cause ?? error) : error;
    }
  });
}

async function hubInfo(registry: Registry): Promise<HubInfo | undefined> {
  if (!(await registry.isHub())) return undefined;
  return callHub(registry, { method: "GET", path: "hub", answer: hubInfoSchema });
}

async function requireNewHub(registry: Registry, means: string): Promise<void> {
  if ((await hubInfo(registry))?.sign_on !== undefined) return;
  throw new ForkdError("FORKD_HUB_REFUSED", `${registry.host} does not support login by ${means}`, {
    hint: "That needs a forkd hub later than 1.0.0. Log in with a token, or with --username.",
  });
}

async function gitHubIdToken(
  audience: string,
  { env = process.env, signal }: RegistryOptions,
): Promise<string> {
  const { ACTIONS_ID_TOKEN_REQUEST_URL: address = "", ACTIONS_ID_TOKEN_REQUEST_TOKEN: bearer } = env;
  if (!URL.canParse(address) || !bearer) {
    throw new ForkdError("FORKD_USAGE", "this job was given no way to ask GitHub Actions for its token", {
      hint: "Give it `permissions: id-token: write`. In another CI, pipe the job's OpenID Connect token into `forkd login`.",
    });
  }
  const url = new URL(address);
  url.searchParams.set("audience", audience);
  const connections = new Connections(env, readLimits(env).stallMs);
  try {
    const reply = await connections.send({
      method: "GET",
      url,
      headers: { authorization: `Bearer ${bearer}` },
      signal,
    });
    const { value } = ((await reply.json(MAX_ANSWER_BYTES)) ?? {}) as { value?: unknown };
    if (reply.ok && typeof value === "string") return value;
    throw new ForkdError(
      "FORKD_UNAUTHORIZED",
      `GitHub Actions answered ${reply.status}, with no token for this job`,
      {
        hint: "Run the job again.",
      },
    );
  } finally {
    await connections.close();
  }
}
