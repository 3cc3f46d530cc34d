import type { Command } from "commander";
import { DAEMON_DEFAULTS } from "../../schemas/daemon-defaults.js";
import { DEFAULT_HUB_URL } from "../../schemas/hub-url.js";
import { addNotes, type VARIABLES } from "../terminal/help.js";
import { addExamples } from "../terminal/output.js";

type Variable =
  (typeof VARIABLES)[keyof typeof VARIABLES][number] | "FORKD_URL" | "FORKD_TOKEN" | "FORKD_HUB_URL";

const MEANINGS: Record<Variable, string> = {
  FORKD_HOME: "the local store's folder (default: $XDG_DATA_HOME/forkd, or ~/.local/share/forkd)",
  FORKD_CACHE:
    "the folder for image layers and kernels, which is safe to delete (default: $XDG_CACHE_HOME/forkd)",
  FORKD_URL: `the daemon (default: http://${DAEMON_DEFAULTS.bind})`,
  FORKD_TOKEN: "the daemon's token",
  FORKD_HUB_URL: `the hub for references without a host (default: ${DEFAULT_HUB_URL})`,
  FORKD_HUB_TOKEN:
    "a token for that hub. Without it forkd uses what `forkd login` saved, or else a login of Docker or Podman",
  FORKD_CA_FILE: "the certificates of a private authority, as PEM or DER",
  HTTPS_PROXY: "an HTTP, HTTPS or SOCKS5 proxy for hubs and registries. HTTP_PROXY and ALL_PROXY work too",
  NO_PROXY: "the domains, addresses and subnets to reach directly, with commas between them",
  FORKD_RETRIES: "how often in a row a request that fails is repeated (default: 8)",
  FORKD_STALL_SECONDS: "how long a connection may move no data before it counts as failed (default: 30)",
  FORKD_UPLOAD_CHUNK_MIB: "the largest request of an upload. Set it below a proxy's limit (default: 80)",
  FORKD_FETCH_TIMEOUT_SECONDS:
    "how long a guest waits for a page while the hub is unavailable (default: 120)",
  FORKD_TRUST_POLICY: "the file that `forkd trust` edits (default: ~/.config/forkd/trust.json)",
  FORKD_IDENTITY: "the age identity that decrypts snapshots (default: ~/.config/forkd/identity.txt)",
  FORKD_PASSPHRASE: "the passphrase that encrypts and decrypts snapshots, in place of a prompt",
  FORKD_KEY_PASSWORD: "the password of a signing key, in place of a prompt. COSIGN_PASSWORD works too",
  FORKD_ON_SECRET:
    "warn, refuse or ignore: what to do about a secret in a push to a URL, or to a registry that is not a hub (default: warn)",
  FORKD_KERNEL: "the kernel that a bake boots, as for --kernel (default: the one in the package)",
  FORKD_ROUTE: "direct or emulated: where guests run (default: direct if the CPU has VT-x or AMD-V)",
  FORKD_EMULATED_MEMORY_MIB:
    "the memory that all guests of the emulated host share (default: 4096, or half of the host's if that is less)",
  FORKD_EMULATED_CPU: "QEMU's -cpu for the emulated host (default: max,-la57)",
  FORKD_CGROUP: "a cgroup v2 folder that forkd may write to, for memory and CPU limits (default: its own)",
  FORKD_DNS: "the resolvers for guests, as ADDRESS[:PORT] with commas between them (default: the host's)",
  FORKD_PRIVATE_RANGES:
    "public IPv4 ranges to keep guests from, as if they were private, with commas between them",
};

export function define(command: Command): void {
  command
    .description("explain the environment variables that several commands read")
    .action(() => command.outputHelp());
  addNotes(command, ...Object.entries(MEANINGS).map(([name, meaning]) => `${name}: ${meaning}.`));
  addExamples(command, "forkd environment");
}
