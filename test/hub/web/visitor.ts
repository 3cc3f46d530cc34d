/** What a browser does over HTTP, for tests that need no rendering. Without a token it stays signed out. */
export async function newVisitor(hub, token) {
  const visitor = {
    cookie: "",
    formToken: "",
    async send(method, path, body, headers) {
      const response = await fetch(hub.url + path, {
        method,
        body,
        headers: { accept: "text/html", cookie: visitor.cookie, ...headers },
        redirect: "manual",
      });
      const html = await response.text();
      const text = html.replace(/<\/(li|dt|dd|td|p|h\d)>/g, " ").replace(/<[^>]*>/g, "");
      return { status: response.status, headers: Object.fromEntries(response.headers), html, text };
    },
    get: (path, headers) => visitor.send("GET", path, undefined, headers),
    post: (path, fields = {}, headers = { origin: hub.url }) =>
      visitor.send("POST", path, new URLSearchParams({ form_token: visitor.formToken, ...fields }), headers),
  };
  if (token) {
    visitor.cookie = (await visitor.post("/login", { password: token })).headers["set-cookie"].split(";")[0];
    visitor.formToken = /name="form_token" value="([^"]+)"/.exec((await visitor.get("/")).html)[1];
  }
  return visitor;
}
