import { VISIBILITY_HEADER } from "../../schemas/hub-api.js";
import { MAX_MANIFEST_BYTES } from "../../schemas/manifest.js";
import { SCANNED_HEADER } from "../../schemas/scan.js";
import { send } from "../../server/messages.js";
import type { Hub } from "../hub.js";
import { deleteVersion, getManifest } from "../registry/manifests.js";
import { pushManifest } from "../registry/push-manifest.js";
import { isAttachmentTag } from "../registry/tags.js";
import { type HubApp, readBody } from "./context.js";

const MANIFEST = "/v2/:name{.+}/manifests/:version";

export function addManifestRoutes(app: HubApp, hub: Hub): void {
  app.get(MANIFEST, async (c) => {
    const { name, version } = c.req.param();
    const { incoming } = c.env;
    const { digest, media_type, content, subject } = await getManifest(hub, c.var.caller, name, version);
    const headers = {
      "content-type": media_type,
      "content-length": content.length,
      "docker-content-digest": digest,
      etag: `"${digest}"`,
    };
    if (incoming.headers["if-none-match"] === headers.etag) return send(c, 304, headers);
    if (incoming.method === "HEAD") return send(c, 200, headers);
    // Signatures are fetched along with their snapshot.
    if (!subject && !isAttachmentTag(version)) hub.pulls.count(name);
    hub.audit.note(c.var.caller, "manifest.pull", name, { version, digest });
    return send(c, 200, headers, content);
  });

  app.put(MANIFEST, async (c) => {
    const { name, version } = c.req.param();
    const { digest, subject } = await pushManifest(hub, c.var.caller, {
      repository: name,
      version,
      contentType: c.env.incoming.headers["content-type"],
      isScanned: SCANNED_HEADER in c.env.incoming.headers,
      isPublic: c.env.incoming.headers[VISIBILITY_HEADER] === "public",
      read: () => readBody(c, MAX_MANIFEST_BYTES, "the manifest"),
    });
    return send(c, 201, {
      location: `/v2/${name}/manifests/${digest}`,
      "docker-content-digest": digest,
      ...(subject && { "oci-subject": subject }),
    });
  });

  app.delete(MANIFEST, async (c) => {
    await deleteVersion(hub, c.var.caller, c.req.param("name"), c.req.param("version"));
    return send(c, 202);
  });
}
