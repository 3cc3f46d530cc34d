import { importBuilt } from "../run.js";
import { escaped, table } from "./markdown.js";

export async function errorBlocks() {
  const { ERROR_MEANINGS } = await importBuilt("schemas/errors.js");
  const { STATUSES } = await importBuilt("daemon/rest/errors.js");
  const { REASONS } = await importBuilt("hub/errors.js");
  return [
    "Every failure has a stable code, a message that says what happened, and often a hint that says what to do next. Programs should match on the code, because messages may change.",
    "## The command line, the libraries and the daemon",
    "The status is the usual one in the [daemon's API](daemon-api.md). Some routes give a more exact one, and the default is 500.",
    table(
      ["Code", "Status", "Meaning"],
      Object.entries(ERROR_MEANINGS).map(([code, meaning]) => [
        `\`${code}\``,
        String(STATUSES[code] ?? ""),
        escaped(meaning),
      ]),
    ),
    "## The hub",
    "These are the codes of the [hub's API](hub-api.md) and of its [registry](registry-api.md).",
    table(
      ["Code", "Status", "Meaning"],
      Object.entries(REASONS).map(([code, [status, meaning]]) => [
        `\`${code}\``,
        String(status),
        escaped(meaning),
      ]),
    ),
  ];
}
