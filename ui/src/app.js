// Starts the dashboard: who is signed in, which page is open, and when it is brought up to date.

import { access, credential, hasStatus, request } from "./core/api.js";
import { focus, mount, redraw } from "./core/dom.js";
import { Feed } from "./core/feed.js";
import { locale, t } from "./core/i18n.js";
import { Resource } from "./core/resource.js";
import { decisionsPage } from "./pages/decisions.js";
import { keysPage } from "./pages/keys.js";
import { overviewPage } from "./pages/overview.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { settingsPage } from "./pages/settings.js";
import { dialog } from "./parts/controls.js";
import { loaded } from "./parts/layout.js";
import { gate, SECTIONS, shell } from "./parts/shell.js";
import { signInForm } from "./parts/sign-in.js";

/** @import { Identity, Page } from "./core/types.js" */
/** @import { Section } from "./parts/shell.js" */

const BUSY_POLL_MS = 2000;
const QUIET_POLL_MS = 15000;
/** The ledger is written this long, at most, after the feed has told of a call. */
const LEDGER_LAG_MS = 1000;

/** @type {Record<Section, (query: URLSearchParams) => Page>} */
const PAGES = {
  overview: overviewPage,
  decisions: decisionsPage,
  sessions: (query) => (query.has("name") ? sessionPage(query) : sessionsPage()),
  settings: settingsPage,
  keys: keysPage,
};

/** @type {Section} */
let section = "overview";
/** @type {Page | undefined} */
let page;
let signingIn = false;
let polledAt = Date.now();
const feed = new Feed((decision) => page?.onDecision?.(decision));

/** Takes the credential of a sign-in link out of the address bar and the tab's history. */
function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  credential.set(token);
  history.replaceState(null, "", location.pathname);
  return true;
}

function openPage() {
  const [path, query] = location.hash.split("?");
  section = SECTIONS.find((name) => path === `#/${name}`) ?? "overview";
  page?.leave?.();
  page = PAGES[section](new URLSearchParams(query));
  document.title = `${t(`nav.${section}`)} · shift-router`;
}

/** @returns {Promise<Identity | null>} Null when the router wants a credential. */
async function identify() {
  try {
    const who = await (await request("/whoami")).json();
    if (!page) openPage();
    feed.start();
    return who;
  } catch (error) {
    if (!hasStatus(error, 401)) throw error;
    feed.stop();
    page = undefined;
    return null;
  }
}

takeToken();
const identity = new Resource(identify);

const signIn = signInForm(() => {
  signingIn = false;
  return identity.reload();
});

/** @param {boolean} open */
const showSignIn = (open) => () => {
  signingIn = open;
};

/** @param {Identity | null} who */
function view(who) {
  if (!who || !page) return gate(signIn());
  return [
    shell({ section, who, feed: feed.state, signIn: showSignIn(true) }, page.view()),
    signingIn && dialog(t("signIn.toChange"), showSignIn(false), signIn(showSignIn(false))),
  ];
}

access.addEventListener("refused", () => {
  signingIn = true;
  if (!identity.loading) identity.reload();
});

addEventListener("hashchange", () => {
  if (takeToken()) return location.reload();
  if (!page) return;
  openPage();
  focus("main");
  scrollTo(0, 0);
});

// A browser allows six connections to a server, which hidden tabs' feeds would use up.
document.addEventListener("visibilitychange", () => {
  if (document.hidden || !page) feed.stop();
  else feed.start();
});

setInterval(() => {
  if (document.hidden) return;
  const hasNews = feed.activeAt + LEDGER_LAG_MS > polledAt;
  if (Date.now() - polledAt >= (hasNews ? BUSY_POLL_MS : QUIET_POLL_MS)) {
    polledAt = Date.now();
    page?.poll?.();
  }
  redraw();
}, 1000);

document.documentElement.lang = locale;
mount(/** @type {Element} */ (document.getElementById("app")), () =>
  identity.data === undefined ? gate(loaded(identity, view)) : view(identity.data),
);
