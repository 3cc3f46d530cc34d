import { execFile } from "node:child_process";
import { z } from "zod";
import { ForkdError, hasErrno } from "../../schemas/errors.js";
import type { Environment } from "../settings.js";
import type { Credential } from "./credential.js";

const HELPER_TIMEOUT_MS = 60_000;

const helperReplySchema = z.object({ Username: z.string(), Secret: z.string() });

/** Asks the program `docker-credential-NAME` for the login of `server`. */
export async function askHelper(
  name: string,
  server: string,
  env: Environment,
): Promise<Credential | undefined> {
  const source = `docker-credential-${name}`;
  const failed = (reason: string): ForkdError =>
    new ForkdError("FORKD_UNAUTHORIZED", `the credential helper ${source} ${reason}`, {
      hint: "Fix it, take it out of Docker's config.json, or use `forkd login`.",
    });
  if (!/^[\w.-]+$/.test(name)) throw failed("has an invalid name");

  const { error, stdout, stderr } = await new Promise<{
    error: Error | null;
    stdout: string;
    stderr: string;
  }>((resolve) => {
    const child = execFile(source, ["get"], { env, timeout: HELPER_TIMEOUT_MS }, (error, stdout, stderr) =>
      resolve({ error, stdout, stderr }),
    );
    child.stdin?.on("error", () => {}).end(server);
  });
  if (hasErrno(error, "ENOENT")) throw failed("is not on the PATH");
  if (error && /credentials not found/i.test(stdout + stderr)) return undefined;
  // Helpers report failures on stdout, where a half-written answer could hold the secret.
  if (error)
    throw failed(`failed: ${(stderr || stdout.replace(/\{.*/s, "")).trim().slice(0, 300) || "no output"}`);

  let reply: z.infer<typeof helperReplySchema>;
  try {
    reply = helperReplySchema.parse(JSON.parse(stdout));
  } catch {
    throw failed("did not answer with a Username and a Secret");
  }
  const { Username: username, Secret: secret } = reply;
  if (secret === "") return undefined;
  return username === "<token>"
    ? { kind: "refresh", secret, source }
    : { kind: "password", username, secret, source };
}
