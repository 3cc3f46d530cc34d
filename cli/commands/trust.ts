import type { Command } from "commander";
import { shortDigest } from "../../schemas/digest.js";
import { ForkdError } from "../../schemas/errors.js";
import { parseHubUrl } from "../../schemas/hub-url.js";
import type { TrustRule } from "../../store/sign/policy.js";
import { hubOption, jsonOption, repeatable } from "../options/common.js";
import { addNotes, addVariables } from "../terminal/help.js";
import { addExamples, printJson, printLine, printTable } from "../terminal/output.js";

interface Options {
  key?: string[];
  allowUnsigned?: boolean;
  hub?: string;
  json?: boolean;
}

const NAMESPACE = "[host/]owner[/name], a host, @packs for pack files, or * for everything else";
const EXAMPLES = {
  add: ["forkd trust add hub.example.com/demo --key demo.pub", "forkd trust add @packs --allow-unsigned"],
  remove: ["forkd trust remove hub.example.com/demo --key old.pub"],
  list: ["forkd trust list"],
};

export function define(command: Command): void {
  command.description("choose whose signatures a snapshot needs before it is fetched or unpacked");
  addNotes(
    command,
    "The rule with the longest matching namespace applies. Where none does, no signature is needed. Without a rule for @packs, a policy that demands any signature demands one on every pack. Snapshots that are in the store already are not checked again.",
  );
  addVariables(command, "trust");
  addExamples(command, ...Object.values(EXAMPLES).flat());
  const subcommand = (name: keyof typeof EXAMPLES, description: string): Command =>
    addExamples(command.command(name).description(description).addOption(jsonOption()), ...EXAMPLES[name]);
  subcommand("add", "demand a signature by one of a namespace's keys")
    .argument("<namespace>", NAMESPACE)
    .addOption(repeatable("--key <file>", "a public key").conflicts("allowUnsigned"))
    .option("--allow-unsigned", "exempt it from a wider rule")
    .addOption(hubOption())
    .action(add);
  subcommand("remove", "remove a namespace's rule, or some of its keys")
    .argument("<namespace>", NAMESPACE)
    .addOption(repeatable("--key <file>", "remove only this public key"))
    .addOption(hubOption())
    .action(remove);
  subcommand("list", "show the policy").action(async ({ json }: Options) => {
    const { readPolicy } = await import("../../store/sign/policy.js");
    await print(await readPolicy(process.env), json);
  });
}

function add(typed: string, options: Options): Promise<void> {
  if (!options.key && !options.allowUnsigned)
    throw new ForkdError("FORKD_USAGE", "a rule needs a key", {
      hint: "Add --key FILE, or --allow-unsigned.",
    });
  return change(typed, options, (namespace, rule, keys) => ({
    namespace,
    keys: [...without(rule?.keys ?? [], keys), ...keys],
    allowUnsigned: options.allowUnsigned === true,
  }));
}

function remove(typed: string, options: Options): Promise<void> {
  return change(typed, options, (namespace, rule, keys) => {
    if (!rule || without(keys, rule.keys).length > 0) {
      throw new ForkdError(
        "FORKD_BAD_INPUT",
        `the policy has no ${rule ? "such key" : "rule"} for ${namespace}`,
        {
          hint: "`forkd trust list` shows it.",
        },
      );
    }
    // A rule that loses its last key stays, and refuses everything.
    return options.key && { ...rule, keys: without(rule.keys, keys) };
  });
}

type Keys = TrustRule["keys"];

function without(keys: Keys, others: Keys): Keys {
  return keys.filter((key) => !others.some((other) => other.equals(key)));
}

async function change(
  typed: string,
  { key = [], hub, json }: Options,
  edit: (namespace: string, rule: TrustRule | undefined, keys: Keys) => TrustRule | undefined,
): Promise<void> {
  const { readKeyFile } = await import("../../store/sign/key-files.js");
  const { parsePublicKey } = await import("../../store/sign/keys.js");
  const { parseNamespace, readPolicy, writePolicy } = await import("../../store/sign/policy.js");
  const store = await (await import("../../store/open-store.js")).openStore();
  const namespace = parseNamespace(typed, parseHubUrl(hub).host);
  const keys = await Promise.all(key.map(async (path) => parsePublicKey(await readKeyFile(path), path)));
  await store.withLock("trust policy", async () => {
    const before = await readPolicy(process.env, { mayBeAbsent: true });
    const old = before.find((rule) => rule.namespace === namespace);
    const rules = [...before.filter((rule) => rule !== old), edit(namespace, old, keys) ?? []].flat();
    await writePolicy(process.env, rules);
    await print(rules, json);
  });
}

async function print(rules: TrustRule[], json: boolean | undefined): Promise<void> {
  const { keyFingerprint } = await import("../../store/format/signature.js");
  const path = (await import("../../store/sign/policy.js")).policyPath(process.env);
  const listed = rules.map(({ namespace, keys, allowUnsigned }) => ({
    namespace,
    keys: keys.map(keyFingerprint),
    allow_unsigned: allowUnsigned,
  }));
  if (json) return printJson({ path, rules: listed });
  if (rules.length === 0) return printLine(`There is no rule in ${path}, so no signature is demanded.`);
  const rows = listed.map(({ namespace, keys, allow_unsigned }) => [
    namespace,
    allow_unsigned ? "anyone, or nobody" : keys.map(shortDigest).join(" or ") || "no key: all is refused",
  ]);
  printTable(["NAMESPACE", "SIGNED BY"], rows);
}
