// A daemon and a Linux guest, in network namespaces that are joined to nothing else.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { startWorld } from "../runtime/network/world.js";
import { startTestDaemon } from "../support/daemon.js";
import { linuxHome } from "../support/guests.js";
import { describeWithPeers } from "../support/peers.js";
import { makeCertificates } from "../support/servers.js";

const SITES = "93.184.216.34";
/** It looks public, and the daemon is told that it is not. */
const CLUSTER = "93.184.216.77";
const RULES = ["--allow", "allowed.test:443,allowed.test:80,*.wild.test:443"];

/** Posts its input to a URL. As in a browser, a name below localhost is this machine. */
const POST = `
const { hostname, host } = new URL(process.argv[1]);
const options = { method: "POST", hostname: hostname.endsWith(".localhost") ? "127.0.0.1" : hostname };
require("stream/consumers").buffer(process.stdin).then((body) =>
  require("http").request(process.argv[1], { ...options, headers: { host, "content-type": "application/json" } }, (answer) => answer.pipe(process.stdout)).end(body));`;

/** `attempt` gives the status and the body's start for each Host in turn on one connection, or the error's name. */
const CLIENT = `
import json, socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.check_hostname = False; context.verify_mode = ssl.CERT_NONE
def dial(to, port, sni=None):
    s = socket.create_connection((to, port), 60)
    return context.wrap_socket(s, server_hostname=sni) if port == 443 else s
def get(s, host, path="/"):
    s.sendall(f"GET {path} HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
    answer = s.makefile("rb")
    head = list(iter(lambda: answer.readline().decode().lower().strip(), ""))
    if not head: raise ConnectionResetError
    if " 200 " not in head[0]: return head[0].split()[1]
    return answer.read(next(int(line[15:]) for line in head if line.startswith("content-length:"))).decode()
def outcome(work):
    try: return work()
    except OSError as error: return type(error).__name__
def attempt(to, port, *hosts):
    def work():
        with dial(to, port, hosts[0]) as s: return ", ".join(get(s, host) for host in hosts)
    return outcome(work)
def hear(to, udp=False):
    with socket.socket(type=socket.SOCK_DGRAM if udp else socket.SOCK_STREAM) as s:
        s.settimeout(60)
        return outcome(lambda: (s.connect((to, 80)), udp and s.send(b"hi"), s.recv(9).decode())[2])`;

/** Each answers with its own address and the body that it got. */
const SERVERS = `
import socket, threading
def serve(listener):
    while True:
        with listener.accept()[0] as peer, peer.makefile("rb") as request:
            head = list(iter(lambda: request.readline().decode().strip(), ""))
            size = sum(int(line[15:]) for line in head if line.startswith("content-length:"))
            peer.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{listener.getsockname()[0]} ".encode() + request.read(size))
for port, host in enumerate(["127.0.0.1", "::1", "10.42.0.2"], 3000):
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    threading.Thread(target=serve, args=[listener], daemon=True).start()`;

describeWithPeers(["openssl"], "a sandbox", () => {
  let cli, post, api;
  const run = (code, name = "box") => cli("eval", name, "--timeout-secs", "300", "--", code);
  const outcomes = async (expected, name) => {
    const lines = (
      await run(
        Object.keys(expected)
          .map((call) => `print(${call})`)
          .join("\n"),
        name,
      )
    ).split("\n");
    expect(Object.fromEntries(Object.keys(expected).map((call, at) => [call, lines[at]]))).toEqual(expected);
  };

  beforeAll(async () => {
    const module = JSON.stringify(new URL("../runtime/network/named-sites.js", import.meta.url));
    const code = `import(${module}).then(({ serve }) => serve(${JSON.stringify(makeCertificates())}))`;
    const wrapper = await startWorld("93.184.216.1", [SITES, CLUSTER, "10.1.2.3"], code);
    const daemon = await startTestDaemon(linuxHome(), {
      wrapper,
      env: { FORKD_DNS: SITES, FORKD_PRIVATE_RANGES: CLUSTER },
    });
    api = `${daemon.url}/v1`;
    cli = async (...args) => {
      const { code, stdout, stderr } = await daemon.cli(args, { wrapper });
      expect(code, stderr).toBe(0);
      return stdout.trim();
    };
    post = async (url, body = "") => {
      const args = [process.execPath, "-e", POST, url];
      const running = promisify(execFile)(wrapper[0], [...wrapper.slice(1), ...args], { maxBuffer: 1 << 24 });
      running.child.stdin.end(body);
      return (await running).stdout;
    };
    await cli("spawn", "--tag", "py-base", "--name", "box", ...RULES);
    await run(CLIENT);
  });

  it("with rules by name reaches those names, and nothing else on their address", async () => {
    await outcomes({
      [`attempt("${SITES}", 443, "allowed.test")`]: "ConnectionRefusedError",
      'attempt("allowed.test", 443, "allowed.test")': "hello allowed.test",
      'attempt("allowed.test", 80, "allowed.test", "allowed.test")': "hello allowed.test, hello allowed.test",
      'attempt("a.b.wild.test", 443, "a.b.wild.test")': "hello a.b.wild.test",
      'len(get(dial("allowed.test", 443, "allowed.test"), "allowed.test", "/large"))': `${2 << 20}`,
      [`attempt("${SITES}", 443, "${SITES}")`]: "SSLError",
      [`attempt("${SITES}", 80, "${SITES}")`]: "403",
      'attempt("allowed.test", 443, "other.test")': "SSLError",
      'attempt("allowed.test", 80, "other.test")': "403",
      'attempt("allowed.test", 80, "allowed.test", "other.test")': "hello allowed.test, 403",
      'attempt("allowed.test", 81, "allowed.test")': "ConnectionRefusedError",
      'attempt("private.wild.test", 443, "private.wild.test")': "ConnectionRefusedError",
      'attempt("other.test", 443, "other.test")': "gaierror",
      'attempt("wild.test", 443, "wild.test")': "gaierror",
    });
    const names = JSON.parse(await post(`http://${SITES}/log`)).filter(
      (line) => !/ (allowed|a\.b\.wild)\.test$/.test(line),
    );
    expect(new Set(names)).toEqual(new Set(["look-up private.wild.test"]));
    expect(await cli("logs", "box")).toContain("The guest may not look up other.test.");
  });

  it("takes new rules while it runs, and keeps only the connections that they allow", async () => {
    await run('gated = dial("allowed.test", 443, "allowed.test")');
    await cli("network", "box", "--network", "public");
    await run('direct = dial("other.test", 443, "other.test")');
    await outcomes({ 'get(direct, "other.test")': "hello other.test" });
    await cli("network", "box", ...RULES);
    await outcomes({
      'outcome(lambda: get(direct, "other.test")).endswith("Error")': "True",
      'get(gated, "allowed.test")': "hello allowed.test",
    });
    await cli("network", "box", "--network", "restricted");
    await outcomes({
      'outcome(lambda: get(gated, "allowed.test")).endswith("Error")': "True",
      'attempt("allowed.test", 443, "allowed.test")': "gaierror",
    });
  });

  it("of a user reaches no private address and not the host, under rules that open them to others", async () => {
    const allow = ["93.184.216.1", CLUSTER, "10.0.0.0/8", "host:80"];
    const closed = [
      ...["93.184.216.1", "10.42.0.1"].flatMap((host) => [`hear("${host}")`, `hear("${host}", udp=True)`]),
      ...[CLUSTER, "10.1.2.3", "private.test"].map((host) => `attempt("${host}", 80, "a").split()[0]`),
    ];
    const expecting = (outcome) => ({
      ...Object.fromEntries(closed.map((call) => [call, outcome])),
      [`attempt("${SITES}", 80, "a")`]: "hello a",
    });
    const request = { snapshot_tag: "py-base", name: "confined", network: { allow, public_only: true } };
    expect(await post(`${api}/sandboxes`, JSON.stringify(request))).toContain('"running"');
    await run(CLIENT, "confined");
    await outcomes(expecting("ConnectionRefusedError"), "confined");
    for (const name of ["box", "confined"])
      await cli("network", name, "--network", "public", "--allow", `${allow}`);
    await outcomes(expecting("hello"));
    await outcomes(expecting("ConnectionRefusedError"), "confined");
    await cli("kill", "confined");
  });

  it("serves previews from each of its addresses, also after a pause", async () => {
    await run(SERVERS);
    const urls = await Promise.all(
      ["3000", "3001", "3002", "3003"].map((port) => cli("preview", "box", port)),
    );
    expect(await Promise.all(urls.map((url) => post(url, "hi")))).toEqual([
      ...["127.0.0.1 hi", "::1 hi", "10.42.0.2 hi"],
      expect.stringContaining("nothing listens there"),
    ]);
    await cli("pause", "box");
    await cli("resume", "box");
    const body = "0123456789".repeat(100_000);
    expect((await post(urls[0], body)) === `127.0.0.1 ${body}`).toBe(true);
    // Each connection's process ends with it, and one relay stays.
    const relays =
      "import glob\nsum(outcome(lambda: open(path).read()) == 'forkd-relay\\n' for path in glob.glob('/proc/[0-9]*/comm'))";
    await expect.poll(() => run(relays), { timeout: 60_000 }).toBe("1");
  });
});
