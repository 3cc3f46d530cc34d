import { asset } from "./assets.js";
import { accountPage } from "./pages/account.js";
import {
  addMember,
  addRepository,
  changeMember,
  confirmLockPage,
  confirmRemovePage,
  lockUser,
  removeAccount,
  saveAccountSettings,
  savePassword,
  unlockUser,
} from "./pages/account-forms.js";
import { addOrganisation, addUser, organisationsPage, usersPage } from "./pages/accounts.js";
import { apiDocsPage } from "./pages/api-docs.js";
import { auditPage } from "./pages/audit.js";
import { changesPage, comparePage } from "./pages/changes.js";
import { addRule, ciRulesPage, removeRule } from "./pages/ci-rules.js";
import { answerLogin, confirmLoginPage } from "./pages/confirm-login.js";
import { fileDownload, filesPage, packagesPage } from "./pages/files.js";
import { homePage } from "./pages/home.js";
import { lineagePage, repositoryLineagePage } from "./pages/lineage.js";
import { linkPage } from "./pages/link.js";
import { manifestPage, rawManifest } from "./pages/manifest.js";
import { repositoryPage } from "./pages/repository.js";
import { confirmPublicPage, saveAbout, saveVisibility, settingsPage } from "./pages/settings.js";
import { signIn, signInPage, signOut } from "./pages/sign-in.js";
import { beginConnecting, beginSignOn, finishSignOn } from "./pages/sign-on.js";
import { packFile, snapshotPage } from "./pages/snapshot.js";
import { storagePage } from "./pages/storage.js";
import { confirmDeletePage, historyPage, removeTag, saveImmutable, tagsPage } from "./pages/tags.js";
import { addToken, removeToken, tokensPage } from "./pages/tokens.js";
import {
  confirmWebhookDeletePage,
  removeWebhook,
  saveWebhook,
  sendAgain,
  sendPing,
  webhookPage,
} from "./pages/webhook.js";
import { addWebhook, webhooksPage } from "./pages/webhooks.js";
import type { Page } from "./visit.js";

/**
 * Every route of the web site. `:repository` takes a name with its slashes, up to `/-/`. A new route needs a row in
 * test/hub/web/access.slow.test.ts. Pages work without scripts, and load nothing from another host.
 */
export const PAGES: Record<`${"GET" | "POST"} /${string}`, Page> = {
  "GET /": homePage,
  "GET /r/:repository": repositoryPage,
  "GET /r/:repository/-/snapshots/:version": snapshotPage,
  "GET /r/:repository/-/snapshots/:version/pack": packFile,
  "GET /r/:repository/-/snapshots/:version/files": filesPage,
  "GET /r/:repository/-/snapshots/:version/file": fileDownload,
  "GET /r/:repository/-/snapshots/:version/packages": packagesPage,
  "GET /r/:repository/-/snapshots/:version/changes": changesPage,
  "GET /r/:repository/-/snapshots/:version/compare": comparePage,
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
  "GET /r/:repository/-/settings/ci": ciRulesPage,
  "POST /r/:repository/-/settings/ci": addRule,
  "POST /r/:repository/-/settings/ci/:id/remove": removeRule,
  "GET /links/:id": linkPage,
  "GET /links/:id/lineage": lineagePage,
  "GET /login": signInPage,
  "POST /login": signIn,
  "GET /login/sso": beginSignOn,
  "GET /login/callback": finishSignOn,
  "GET /login/confirm": confirmLoginPage,
  "POST /login/confirm": answerLogin,
  "POST /logout": signOut,
  "GET /account/tokens": tokensPage,
  "POST /account/tokens": addToken,
  "POST /account/tokens/:id/revoke": removeToken,
  "POST /account/connect": beginConnecting,
  "GET /accounts/:name": accountPage,
  "POST /accounts/:name/settings": saveAccountSettings,
  "POST /accounts/:name/password": savePassword,
  "POST /accounts/:name/members": addMember,
  "POST /accounts/:name/members/:user": changeMember,
  "POST /accounts/:name/repositories": addRepository,
  "GET /accounts/:name/lock": confirmLockPage,
  "POST /accounts/:name/lock": lockUser,
  "POST /accounts/:name/unlock": unlockUser,
  "GET /accounts/:name/remove": confirmRemovePage,
  "POST /accounts/:name/remove": removeAccount,
  "GET /admin/storage": storagePage,
  "GET /admin/users": usersPage,
  "POST /admin/users": addUser,
  "GET /admin/organisations": organisationsPage,
  "POST /admin/organisations": addOrganisation,
  "GET /admin/audit": auditPage,
  "GET /webhooks": webhooksPage,
  "POST /webhooks": addWebhook,
  "GET /webhooks/:id": webhookPage,
  "POST /webhooks/:id": saveWebhook,
  "POST /webhooks/:id/ping": sendPing,
  "POST /webhooks/:id/deliveries/:delivery/retry": sendAgain,
  "GET /webhooks/:id/delete": confirmWebhookDeletePage,
  "POST /webhooks/:id/delete": removeWebhook,
  "GET /docs/api": apiDocsPage,
  "GET /assets/:version/:name": asset,
};
