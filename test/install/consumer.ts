// A program of a user. The tarball's test compiles it beside the installed package, and runs it.
import { startHub, verifyHub } from "forkd/hub";
import { openRuntime, type Sandbox } from "forkd/runtime";
import { Controller, ControllerError } from "forkd/sdk";
import { ForkdError, openStore, pull, push, type Snapshot } from "forkd/store";

const store = await openStore();
const snapshot: Snapshot | undefined = await store.getTag("probe");
if (!snapshot) throw new ForkdError("FORKD_NO_SUCH_TAG", "there is no probe");

const hub = await startHub({ data: "library-hub", bind: "127.0.0.1:0", logLevel: "silent" });
const access = { hub: hub.url, token: hub.adminToken };
// Encryption runs in workers, which are found by their path.
const passphrase = "only for this test";
await push(store, snapshot, "demo/sealed", { ...access, encryption: { passphrase } });
const pulled = await pull(await openStore("library-store"), "demo/sealed", { ...access, passphrase });
const { damaged } = await verifyHub({ data: "library-hub" });

const runtime = await openRuntime({ home: "library-store" });
const children: Sandbox[] = await runtime.fork(pulled.name, { n: 2 });
await runtime.close();

// The hub is no daemon.
const refusal: unknown = await new Controller({ baseUrl: hub.url }).listSandboxes().catch((error) => error);
await hub.stop();

console.log(
  JSON.stringify({
    isSame: pulled.snapshot.digest === snapshot.digest,
    damaged,
    children: children.length,
    status: refusal instanceof ControllerError && refusal.status,
  }),
);

/** Never called. These would compile if a type had decayed to `any`, or a private member were declared. */
export function mistakes(): unknown {
  return [
    // @ts-expect-error
    store.blobs,
    // @ts-expect-error
    pulled.snapshot.links[0]?.nothing,
    // @ts-expect-error
    startHub({ data: 1 }),
    // @ts-expect-error
    runtime.fork("probe", { network: 1 }),
    // @ts-expect-error
    new Controller().listSandboxes().then(([first]) => first?.nothing),
  ];
}
