import { describe, expect, it } from "vitest";
import { parseChallenges } from "../../registry/auth/challenge.js";
import { followUrl } from "../../registry/follow-url.js";
import { proxyFor } from "../../registry/http/proxy-for.js";
import { readLimits } from "../../registry/settings.js";
import { baseOf } from "../../registry/with-registry.js";

// These functions only compute: nothing here opens a connection.
describe("proxyFor", () => {
  const proxy = "http://proxy.test:3128/";
  it.each([
    ["https://hub.test", { HTTPS_PROXY: proxy }, proxy],
    ["https://hub.test", { https_proxy: " proxy.test:3128 " }, proxy],
    ["https://hub.test", { https_proxy: "", ALL_PROXY: proxy }, proxy],
    ["https://hub.test", { HTTP_PROXY: proxy }, undefined],
    ["http://hub.test", { HTTP_PROXY: proxy }, proxy],
    ["http://127.0.0.1:8890", { HTTP_PROXY: proxy }, undefined],
    ["http://127.0.0.1:8890", { HTTP_PROXY: "http://localhost:3128" }, "http://localhost:3128/"],
  ])("%s with %o", (url, env, expected) => {
    expect(proxyFor(new URL(url), env)?.href).toBe(expected);
  });

  it.each([
    ["hub.test", "*", true],
    ["hub.test", "other.test, HUB.test", true],
    ["a.hub.test", ".hub.test", true],
    ["a.hub.test", "*.hub.test", true],
    ["myhub.test", "hub.test", false],
    ["hub.test", "hub.test:443", true],
    ["hub.test:5000", "hub.test:443", false],
    ["192.0.2.7", "192.0.2.0/24", true],
    ["192.0.2.7", "192.0.2.0/30", false],
    ["192.0.2.7", "192.0.2.0/99", false],
    ["192.0.2.7", "2.7", false],
    ["[2001:db8::1]", "2001:db8::1", true],
    ["[2001:db8::1]", "2001:db8::/32", true],
  ])("%s under NO_PROXY=%s is direct: %s", (host, NO_PROXY, isDirect) => {
    expect(proxyFor(new URL(`https://${host}`), { HTTPS_PROXY: proxy, NO_PROXY }) === undefined).toBe(
      isDirect,
    );
  });

  it("names a malformed variable, but not its password", () => {
    const choose = () =>
      proxyFor(new URL("https://hub.test"), { HTTPS_PROXY: "ftp://me:hunter2@proxy.test" });
    expect(choose).toThrow(/^HTTPS_PROXY is not the address of an HTTP or SOCKS5 proxy$/);
  });
});

describe("followUrl", () => {
  const hub = new URL("https://hub.test/v2/a/b/blobs/uploads/");

  it("resolves relative addresses, and keeps TLS where a reverse proxy dropped it", () => {
    expect(followUrl("/v2/x?a=%2F", hub).href).toBe("https://hub.test/v2/x?a=%2F");
    expect(followUrl("http://hub.test/v2/x", hub).href).toBe("https://hub.test/v2/x");
  });

  it("goes to plain HTTP only for content that is verified", () => {
    expect(() => followUrl("http://storage.test/x?signature=s", hub)).toThrow(
      /unencrypted http:\/\/storage.test\/x$/,
    );
    expect(followUrl("http://storage.test/x", hub, { allowsPlain: true }).host).toBe("storage.test");
  });

  it.each([
    "localhost",
    "a.localhost.",
    "127.0.0.1:1",
    "0x7f.1",
    "[::1]",
    "[::]",
    "[::ffff:127.0.0.1]",
    "0.0.0.0",
    "169.254.0.1",
    "[fe80::1]",
  ])("does not let a remote registry point at %s", (host) =>
    expect(() => followUrl(`https://${host}/`, hub)).toThrow(/local address/),
  );

  it("refuses other schemes", () => {
    expect(() => followUrl("file:///x", hub)).toThrow(/not an HTTP address/);
  });
});

it("parses challenges whose values hold commas and quotes", () => {
  const header =
    'Basic realm="a \\"b\\"", bearer Realm="https://auth.test/t",scope="repository:a:pull,push", service=hub';
  expect(
    parseChallenges(header).map(({ scheme, parameters }) => [scheme, Object.fromEntries(parameters)]),
  ).toEqual([
    ["basic", { realm: 'a "b"' }],
    ["bearer", { realm: "https://auth.test/t", scope: "repository:a:pull,push", service: "hub" }],
  ]);
});

it("gives Docker's registry one address, however it is named", () => {
  const bases = ["docker.io", "index.docker.io/", "registry-1.docker.io/v2/"].map(
    (host) => baseOf(new URL(`https://${host}`)).href,
  );
  expect(new Set(bases)).toEqual(new Set(["https://registry-1.docker.io/"]));
});

it("refuses a limit that is no number in its range", () => {
  expect(readLimits({ FORKD_UPLOAD_CHUNK_MIB: " 0.5 " }).chunkBytes).toBe(512 << 10);
  expect(() => readLimits({ FORKD_STALL_SECONDS: "30s" })).toThrow('FORKD_STALL_SECONDS is "30s"');
  expect(() => readLimits({ FORKD_RETRIES: "-1" })).toThrow("FORKD_RETRIES");
});
