import { expect, it } from "vitest";
import { freePort } from "../../../scripts/servers/launch.js";
import { startForkd } from "../../support/cli.js";
import { newHubPlace, startTestHub } from "../../support/hub.js";
import { startNginx } from "../../support/nginx.js";
import { CLIENT, startProvider } from "../../support/oidc-provider.js";
import { describeWithPeers } from "../../support/peers.js";
import { makeCertificates } from "../../support/servers.js";
import { own } from "../../support/services.js";
import { makeChain } from "../../support/snapshots.js";
import { tempDir } from "../../support/temp.js";
import { newUser } from "../../support/transfers.js";
import { Client } from "../client.js";
import { follow, openPage, problemsOf, signIn } from "../web/browser.js";

describeWithPeers(
  ["chromium", "nginx", "postgres", "openssl"],
  "two replicas behind nginx, over HTTPS",
  () => {
    it("sign on a browser and the command line, take a CI job's push, and act once on a form", async () => {
      const port = await freePort();
      const url = `https://127.0.0.1:${port}`;
      const [provider, certificates] = [await startProvider(url), makeCertificates()];
      const { database } = (await newHubPlace({ postgres: true })).location;
      const storage = tempDir();
      const settings = {
        args: [
          "--proxies",
          "1",
          "--public-url",
          url,
          "--oidc-issuer",
          provider.issuer,
          "--ci-issuer",
          provider.issuer,
        ],
        env: {
          FORKD_HUB_OIDC_CLIENT_ID: CLIENT.clientId,
          FORKD_HUB_OIDC_CLIENT_SECRET: CLIENT.clientSecret,
          FORKD_HUB_OIDC_SCOPES: CLIENT.scopes,
          FORKD_HUB_OIDC_GROUP: "leads=team:admin; engineers=team",
        },
      };
      const start = () =>
        startTestHub({
          ...settings,
          place: { flags: ["--data", tempDir(), "--storage", storage, "--database", database] },
        });
      const replicas = [await start(), await start()];
      await startNginx(
        port,
        certificates,
        replicas.map(({ host }) => host),
      );
      const admin = new Client(replicas[0].url, replicas[0].token);
      const newClient = () => newUser(url, { NODE_EXTRA_CA_CERTS: certificates.ca });
      provider.people = {
        7: { preferred_username: "Ada", groups: ["leads"] },
        8: { preferred_username: "bo" },
      };

      const ada = await newClient();
      const login = startForkd(["login", "--web"], ada.env);
      own(login);
      const [address, code] = await new Promise((resolve) =>
        login.stderr.on("data", (text) => resolve(/https:\S+code=(\S+)/.exec(text))),
      );
      const page = await openPage({ url }, { ignoreHTTPSErrors: true });
      const answered = new Set();
      page.on(
        "response",
        (response) => response.headers().replica && answered.add(response.headers().replica),
      );
      const problems = [];
      const inspect = async () => problems.push(...(await problemsOf(page)));
      const beAtProvider = async (subject) => {
        await page.getByLabel("Who").fill(subject);
        await follow(page, "button", "Go on");
      };
      await page.goto(address);
      await inspect();
      await follow(page, "link", "Use single sign-on");
      await beAtProvider("7");
      expect(await page.locator(".login-code").innerText()).toBe(code);
      await inspect();
      await follow(page, "button", "Log it in");
      expect(String(await login.stdout.toArray())).toContain(`Logged in to ${url} as ada`);
      expect((await ada.json(["whoami"])).organisations).toEqual([{ name: "team", role: "admin" }]);
      const [session] = (await page.context().cookies()).filter(({ name }) => name.includes("forkd"));
      expect(session).toMatchObject({ name: `__Host-forkd_session_${port}`, secure: true, httpOnly: true });

      await page.goto("/accounts/team");
      await page.getByLabel("Repository name").fill("app");
      await follow(page, "button", "Make repository");
      await follow(page, "link", "Rules for CI jobs");
      await page.getByLabel("Claims").fill("ref=refs/heads/main");
      await follow(page, "button", "Add rule");
      expect(await page.getByRole("alert").innerText()).toContain("anyone's job could match");
      await page.getByLabel("Claims").fill('ref = refs/heads/main\n\n  "repository": "acme/app",\n');
      // Copies of the form reach both replicas at once.
      const send = (route) => route.fetch({ maxRedirects: 0 }).then((answer) => answer.headers().replica);
      let reached;
      await page.route(
        "**/settings/ci",
        async (route) => {
          reached = await Promise.all([send(route), send(route), send(route)]);
          await route.continue();
        },
        { times: 1 },
      );
      await follow(page, "button", "Add rule");
      expect(new Set(reached).size).toBe(2);
      expect(await page.locator(".notice").innerText()).toBe("The rule is added.");
      const claims = { ref: "refs/heads/main", repository: "acme/app" };
      expect((await admin.api("GET", "/repositories/team/app/-/ci-rules")).rules).toMatchObject([{ claims }]);
      await inspect();

      const job = await newClient();
      await makeChain(job.store, { tags: ["app"] });
      await job.ok(["login"], {}, { input: await provider.jobToken(claims) });
      await job.ok(["push", "--tag", "app", "team/app:v1"]);
      await ada.ok(["pull", "team/app:v1"]);
      await follow(page, "button", "Remove ref=refs/heads/main, repository=acme/app");
      expect((await job.run(["push", "--tag", "app", "team/app:v2"])).stderr).toContain("FORKD_UNAUTHORIZED");

      // A user from before sign-on connects their account.
      await admin.api("POST", "/accounts", { name: "bo" });
      await page.context().clearCookies();
      await page.goto("/login/sso");
      await beAtProvider("8");
      await inspect();
      await follow(page, "link", "sign in with its password or a token");
      await signIn(page, "", (await admin.api("POST", "/tokens", { user: "bo", scope: "admin" })).secret);
      await follow(page, "link", "Signed in as bo");
      await page.getByRole("button", { name: "Connect" }).click();
      await page.getByText("You can now sign on to this account.").waitFor();
      await inspect();
      expect((await admin.api("GET", "/accounts/bo")).sign_on.subject).toBe("8");
      expect([problems, answered.size]).toEqual([[], 2]);
    });
  },
);
