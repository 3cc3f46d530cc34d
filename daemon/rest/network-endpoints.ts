import * as api from "../../schemas/daemon-api.js";
import { type NetworkRules, networkRulesSchema } from "../../schemas/network.js";
import { modeOf } from "../../schemas/network-rule.js";
import { previewOf } from "../previews/addresses.js";
import type { Sandbox } from "../sandboxes/sandbox.js";
import type { Services } from "../services.js";
import { confineNetwork } from "../users/powers.js";
import { type Endpoint, endpoint } from "./endpoint.js";

export function networkEndpoints({ sandboxes }: Services): Endpoint[] {
  return [
    endpoint({
      id: "getNetwork",
      method: "get",
      path: "/sandboxes/{id}/network",
      summary: "What a sandbox may reach",
      answer: networkRulesSchema,
      handle: ({ params }) => rulesOf(sandboxes.get(params.id)),
    }),
    endpoint({
      id: "setNetwork",
      method: "put",
      path: "/sandboxes/{id}/network",
      summary: "Replace a sandbox's mode and rules, and reset the connections that they do not allow",
      body: networkRulesSchema,
      answer: networkRulesSchema,
      async handle({ params, body, caller }) {
        if (caller) confineNetwork(body);
        const sandbox = sandboxes.get(params.id);
        await sandbox.setNetwork(body);
        return rulesOf(sandbox);
      },
    }),
    endpoint({
      id: "createPreview",
      method: "post",
      path: "/sandboxes/{id}/previews",
      summary: "An address at which a browser reaches one of a sandbox's ports",
      body: api.previewRequestSchema,
      answer: api.previewSchema,
      status: 201,
      handle: ({ params, body, previewBase }) =>
        previewOf(sandboxes.get(params.id).record, body, previewBase()),
    }),
  ];
}

function rulesOf({ record }: Sandbox): NetworkRules {
  const { network = {} } = record.settings;
  return { mode: modeOf(network), allow: network.allow ?? [], deny: network.deny ?? [] };
}
