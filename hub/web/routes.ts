import { asset } from "./assets.js";
import { auditPage, storagePage } from "./pages/admin.js";
import { apiDocsPage } from "./pages/api-docs.js";
import { homePage } from "./pages/home.js";
import { lineagePage, repositoryLineagePage } from "./pages/lineage.js";
import { linkPage } from "./pages/link.js";
import { manifestPage, rawManifest } from "./pages/manifest.js";
import { repositoryPage } from "./pages/repository.js";
import { confirmPublicPage, saveAbout, saveVisibility, settingsPage } from "./pages/settings.js";
import { signIn, signInPage, signOut } from "./pages/sign-in.js";
import { packFile, snapshotPage } from "./pages/snapshot.js";
import { confirmDeletePage, historyPage, removeTag, saveImmutable, tagsPage } from "./pages/tags.js";
import { addToken, removeToken, tokensPage } from "./pages/tokens.js";
import type { Page } from "./visit.js";

/** Every route of the web site. `:repository` takes a name with its slashes, up to `/-/`. */
export const PAGES: Record<`${"GET" | "POST"} /${string}`, Page> = {
  "GET /": homePage,
  "GET /r/:repository": repositoryPage,
  "GET /r/:repository/-/snapshots/:version": snapshotPage,
  "GET /r/:repository/-/snapshots/:version/pack": packFile,
  "GET /r/:repository/-/manifests/:version": manifestPage,
  "GET /r/:repository/-/manifests/:version/raw": rawManifest,
  "GET /r/:repository/-/lineage": repositoryLineagePage,
  "GET /r/:repository/-/tags": tagsPage,
  "GET /r/:repository/-/tags/:tag/history": historyPage,
  "POST /r/:repository/-/tags/:tag/immutable": saveImmutable,
  "GET /r/:repository/-/tags/:tag/delete": confirmDeletePage,
  "POST /r/:repository/-/tags/:tag/delete": removeTag,
  "GET /r/:repository/-/settings": settingsPage,
  "POST /r/:repository/-/settings": saveAbout,
  "GET /r/:repository/-/settings/visibility": confirmPublicPage,
  "POST /r/:repository/-/settings/visibility": saveVisibility,
  "GET /links/:id": linkPage,
  "GET /links/:id/lineage": lineagePage,
  "GET /login": signInPage,
  "POST /login": signIn,
  "POST /logout": signOut,
  "GET /account/tokens": tokensPage,
  "POST /account/tokens": addToken,
  "POST /account/tokens/:id/revoke": removeToken,
  "GET /admin/storage": storagePage,
  "GET /admin/audit": auditPage,
  "GET /docs/api": apiDocsPage,
  "GET /assets/:version/:name": asset,
};
