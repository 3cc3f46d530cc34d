import { z } from "zod";
import type { ForkdError } from "./errors.js";
import { isNameRule, MAX_PORT, modeOf, NETWORK_MODES, parseNetworkRule } from "./network-rule.js";

const MAX_RULES = 1024;
export const MAX_PUBLISHED_PORTS = 256;

const port = z.int().min(1).max(MAX_PORT);

const rule = z
  .string()
  .max(280)
  .superRefine((typed, context) => {
    try {
      parseNetworkRule(typed);
    } catch (error) {
      const { message, hint } = error as ForkdError;
      context.addIssue({ code: "custom", message: `${message}. ${hint}` });
    }
  });

/** A guest's TCP port to be offered on the host. */
export const portRequestSchema = z.strictObject({
  guest_port: port,
  host_port: z.int().min(0).max(MAX_PORT).optional().describe("By default, or if 0, a free one"),
  host_address: z
    .union([z.ipv4(), z.ipv6()], "expected an IP address")
    .optional()
    .describe("By default 127.0.0.1"),
});

export const publishedPortSchema = z.object({ guest_port: port, host_address: z.string(), host_port: port });

/** Strict, because a misspelt `deny` must not pass unnoticed. */
const rules = z.strictObject({
  mode: z
    .enum(NETWORK_MODES)
    .optional()
    .describe(
      "What is open where no rule applies. By default `public`, or `restricted` if a name is allowed",
    ),
  allow: z
    .array(rule)
    .max(MAX_RULES)
    .optional()
    .describe("Each is `[*.]NAME[:PORTS]`, `ADDRESS[/BITS][:PORTS]`, `host:PORTS` or `dns`"),
  deny: z.array(rule).max(MAX_RULES).optional(),
});
const settings = rules.extend({
  /** A daemon sets it for its users' sandboxes. */
  public_only: z
    .boolean()
    .optional()
    .describe("No rule then opens the host, or an address that is not public"),
  publish: z.array(portRequestSchema).max(MAX_PUBLISHED_PORTS).optional(),
});

function checkMode(value: z.infer<typeof settings>, context: z.RefinementCtx): void {
  if (context.issues.length > 0) return;
  const [mode, { allow, deny, publish }] = [modeOf(value), value];
  if (mode === "none" && (allow?.length || publish?.length))
    context.addIssue('the mode "none" allows and publishes nothing. Use "restricted"');
  if (mode === "public" && deny?.map(parseNetworkRule).some(isNameRule))
    context.addIssue(
      "a name cannot be denied while its addresses are open. Allow the names that are needed instead",
    );
}

/** The part of the settings that can change while a guest runs. */
export const networkRulesSchema = rules.superRefine(checkMode);
export const networkSchema = settings.superRefine(checkMode);

export type PortRequest = z.infer<typeof portRequestSchema>;
export type PublishedPort = z.infer<typeof publishedPortSchema>;
export type NetworkRules = z.infer<typeof networkRulesSchema>;
export type NetworkSettings = z.infer<typeof networkSchema>;
