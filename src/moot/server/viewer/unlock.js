// The form that asks for the server's token.
import { accepts, setToken, tokenIn, tokenWasRefused } from "./connection.js";
import { h } from "./dom.js";
import { t } from "./words.js";
import "./zh-shell.js";

let fault = null;

async function onsubmit(event) {
  event.preventDefault();
  const given = tokenIn(event.target.elements.token.value);
  fault = null;
  try {
    if (given && (await accepts(given))) setToken(given);
    else fault = t("The server does not take that token.");
  } catch (error) {
    fault = error.message;
  }
}

function tokenForm() {
  const attributes = { name: "token", type: "password", autocomplete: "off", required: true, "aria-invalid": fault && "true" };
  return h("form.stack", { onsubmit },
    h("h2", t("This page needs the server's token")),
    tokenWasRefused() && h("p", t("The server does not take the token that this page had. It makes a new one when it restarts.")),
    h("p.dim", t("Paste the link that moot serve printed, or open it in another tab. You will carry on from here.")),
    h("label.stack.tight", t("Link or token"), h("input", { ...attributes, oncreate: (input) => input.focus() })),
    fault && h("p.error", { role: "alert" }, fault),
    h(".row", h("button.primary", t("Continue"))));
}

export const tokenCard = () => h(".card.unlock", tokenForm());

/** Over a page that is in use, and over any dialog of that page, so that nothing typed there is lost. */
export function tokenDialog() {
  const open = (element) => element.isConnected && element.showModal();
  return h("dialog", { "aria-label": t("This page needs the server's token"), oncreate: open, onclose: ({ target }) => open(target) },
    tokenForm());
}
