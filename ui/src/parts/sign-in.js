import { credential, hasStatus, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/i18n.js";
import { Task } from "../core/resource.js";
import { button, form, input, labelled, snippet, submitButton } from "./controls.js";
import { failure } from "./layout.js";

/** Keeps a typed key only once the router has recognised it. @param {() => unknown} signedIn */
export function signInForm(signedIn) {
  const task = new Task();
  let secret = "";

  async function submit() {
    const key = secret.trim();
    const refused = new Error(t("signIn.refused"));
    // Anything else cannot even be put in a header.
    if (!/^[!-~]+$/.test(key)) throw refused;
    const response = await request("/whoami", {}, key).catch((error) => {
      throw hasStatus(error, 401) ? refused : error;
    });
    const who = await response.json();
    // A router with no keys lets anyone read, whatever they send.
    if (!who.write && !who.key) throw refused;
    credential.set(key);
    secret = "";
    await signedIn();
  }

  /** @param {() => void} [cancel] */
  return (cancel) =>
    form(
      ".stack",
      () => task.run(submit),
      h("p.muted", null, t("signIn.link")),
      snippet("shift-router dashboard"),
      labelled(
        t("signIn.key"),
        input({ type: "password", required: true, autofocus: true }, secret, (text) => {
          secret = text;
        }),
      ),
      failure(task.error),
      h(
        ".row.end",
        null,
        cancel && button(t("cancel"), cancel),
        submitButton(t("signIn"), task.busy),
      ),
    );
}
