import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it, onTestFinished } from "vitest";
import { cut, MAX_TEXT } from "../../sdk/mcp/answers.js";
import { Controller } from "../../sdk/typescript/index.js";
import { runProgram } from "./clients.js";

/** Stands in for a daemon that has a fault. */
async function faulty(answer, options) {
  const server = createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return new Controller({ baseUrl: `127.0.0.1:${server.address().port}`, token: "", ...options });
}

function events(...lines) {
  return (_, response) => {
    response.writeHead(200, { "content-type": "application/x-ndjson" });
    response.end(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
  };
}

async function inPython({ baseUrl }, call) {
  const code = `import forkd\ntry: forkd.Controller().${call}\nexcept forkd.ControllerError as e: print(e.status, e.code)`;
  return (await runProgram("python3", ["-c", code], { FORKD_URL: baseUrl })).stdout.trim();
}

const UNREACHABLE = { status: 0, code: "FORKD_DAEMON_UNREACHABLE" };
const failure = { type: "error", status: 507, error: "the disk is full", code: "FORKD_NO_SPACE" };

it.each([
  ["events that break off", events({ type: "keepalive" }), UNREACHABLE],
  [
    "an error after the first event",
    events({ type: "keepalive" }, failure),
    { status: 507, code: failure.code },
  ],
  ["a web page", (_, response) => response.end("<html>"), UNREACHABLE],
  ["a closed connection", (request) => request.socket.destroy(), UNREACHABLE],
  ["a proxy's refusal", (_, response) => response.writeHead(502).end("Bad Gateway"), { status: 502 }],
])("both SDKs report %s", async (_, answer, expected) => {
  const controller = await faulty(answer);
  await expect(controller.pull("a/b")).rejects.toMatchObject(expected);
  expect(await inPython(controller, "pull('a/b')")).toBe(`${expected.status} ${expected.code ?? "None"}`);
});

it("both SDKs refuse half a file", async () => {
  const controller = await faulty((_, response) => response.write("half", () => response.destroy()));
  await expect(controller.files("sb").read("x")).rejects.toMatchObject(UNREACHABLE);
  expect(await inPython(controller, "files('sb').read('x')")).toBe(`0 ${UNREACHABLE.code}`);
});

it("gives up on a silent daemon, or when told to", async () => {
  await expect((await faulty(() => {}, { timeoutMs: 50 })).listSandboxes()).rejects.toThrow(
    "sent nothing for 50 ms",
  );
  const [aborter, reason] = [new AbortController(), new Error("enough")];
  const controller = await faulty(() => aborter.abort(reason));
  await expect(controller.pull("a/b", { signal: aborter.signal })).rejects.toBe(reason);
});

it("waits for a command as long as its own time limit", async () => {
  const controller = await faulty((_, response) => setTimeout(() => response.end('{"exit_code":3}'), 200), {
    timeoutMs: 1,
  });
  expect(await controller.execCommand("sb", ["x"], { timeoutSecs: 170 })).toEqual({ exit_code: 3 });
});

it("passes on whole characters, and all output beyond what it keeps", async () => {
  const pieces = [...Buffer.from("é🙂ab")].map((byte) => ({
    type: "stdout",
    data: btoa(String.fromCharCode(byte)),
  }));
  const controller = await faulty(events(...pieces, { type: "result", value: { stdout: "", stderr: "" } }));
  const seen = [];
  const result = await controller.execCommand("sb", ["x"], {
    maxOutputBytes: 7,
    onStdout: (text) => seen.push(text),
  });
  expect(seen).toEqual(["é", "🙂", "a", "b"]);
  expect(result).toMatchObject({ stdout: "é🙂a", truncated: true });
});

it("cuts long text for a model between characters", () => {
  expect(cut("x".repeat(MAX_TEXT))).toHaveLength(MAX_TEXT);
  const text = cut(`a${"🙂".repeat(MAX_TEXT)}z`);
  expect(text.isWellFormed()).toBe(true);
  expect(text).toMatch(/^a🙂+\n\[16004 characters were cut.*\n🙂+z$/u);
});

it("both SDKs read an address and a token as the command line does", async () => {
  const addresses = {
    " localhost:1/ ": "http://localhost:1",
    "127.0.0.1.invalid:1": "https://127.0.0.1.invalid:1",
    "http://daemon.invalid//": "http://daemon.invalid",
  };
  const [typed, meant] = [Object.keys(addresses), Object.values(addresses)];
  expect(typed.map((baseUrl) => new Controller({ baseUrl }).baseUrl)).toEqual(meant);
  const code = "import forkd, sys; print(*(forkd.Controller(url).base_url for url in sys.argv[1:]))";
  expect((await runProgram("python3", ["-c", code, ...typed])).stdout.trim().split(" ")).toEqual(meant);

  expect(new Controller({ token: "word\r\n" }).token).toBe("word");
  expect(() => new Controller({ token: "two\nlines" })).toThrow("not one word");
  const twoLines = runProgram("python3", ["-c", code, "localhost:1"], { FORKD_TOKEN: "two\nlines" });
  await expect(twoLines).rejects.toThrow("not one word");
});
