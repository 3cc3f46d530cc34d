import { type Command, Option } from "commander";
import type { HubOptions } from "../../../hub/options.js";
import { ForkdError } from "../../../schemas/errors.js";

export interface SignOnFlags {
  oidcIssuer?: string;
  oidcClientId?: string;
  oidcScopes?: string;
  oidcNameClaim?: string;
  oidcGroupsClaim?: string;
  oidcGroup?: string[];
  oidcAdminGroup?: string;
  oidcRequire?: string[];
  ciIssuer?: string[];
}

export function addSignOnOptions(command: Command): void {
  const options = [
    new Option("--oidc-issuer <url>", "let people sign on at this OpenID provider"),
    new Option(
      "--oidc-client-id <id>",
      "the hub's id there; its secret goes in FORKD_HUB_OIDC_CLIENT_SECRET",
    ),
    new Option("--oidc-scopes <list>", 'what to ask for besides openid (default: "profile email")'),
    new Option("--oidc-name-claim <claim>", "the claim that names a new user (default: preferred_username)"),
    new Option(
      "--oidc-groups-claim <claim>",
      "the claim that lists a user's groups; a dot leads into an object, as in realm_access.roles (default: groups)",
    ),
    list(
      "--oidc-group <group=org[:role]>",
      "make a group's people members of an organisation, by default with the role write",
    ),
    new Option("--oidc-admin-group <group>", "make this group's people admins of the hub"),
    list("--oidc-require <claim=value>", "admit only people with this claim"),
    list("--ci-issuer <url>", "let repositories admit CI jobs by this issuer's tokens"),
  ];
  for (const option of options) {
    command.addOption(option.env(`FORKD_HUB_${option.name().toUpperCase().replaceAll("-", "_")}`));
  }
}

export function signOnOf(flags: SignOnFlags): Pick<HubOptions, "oidc" | "ciIssuers"> {
  const issuer = flags.oidcIssuer?.trim();
  if (!issuer && Object.entries(flags).some(([name, value]) => name.startsWith("oidc") && value?.length)) {
    throw new ForkdError("FORKD_USAGE", "the other --oidc options need --oidc-issuer");
  }
  const oidc = {
    clientId: flags.oidcClientId ?? "",
    clientSecret: process.env.FORKD_HUB_OIDC_CLIENT_SECRET,
    scopes: flags.oidcScopes,
    nameClaim: flags.oidcNameClaim,
    groupsClaim: flags.oidcGroupsClaim,
    groups: flags.oidcGroup,
    adminGroup: flags.oidcAdminGroup,
    require: flags.oidcRequire,
  };
  return { oidc: issuer ? { issuer, ...oidc } : undefined, ciIssuers: flags.ciIssuer };
}

/** A variable cannot be repeated, and a group's name may hold commas and spaces, so `;` parts the values. */
function list(flags: string, description: string): Option {
  return new Option(flags, `${description}; repeatable`).argParser((typed, earlier: string[] = []) => [
    ...earlier,
    ...typed.split(";").filter((value) => value.trim() !== ""),
  ]);
}
