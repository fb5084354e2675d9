// Who is at this browser. The name is recorded with each answer, and proves nothing.
import { dialog } from "./dialogs.js";
import { keptForBrowser } from "./stored.js";
import { t } from "./words.js";
import "./zh-shell.js";

const LONGEST_NAME = 100;
let asking = null;

export const knownName = () => keptForBrowser.get("name");

function parse(typed) {
  const name = typed.trim();
  if (!name) throw new Error(t("Give a name."));
  if (name.length > LONGEST_NAME) throw new Error(t("A name may have at most {count} characters.", { count: LONGEST_NAME }));
  return name;
}

/** Resolves to the new name, or to null if the person cancels. */
export function askName() {
  asking ??= dialog({
    title: t("Who is answering?"),
    text: t("Your name is recorded with your answers and approvals. This browser remembers it."),
    fields: [{ name: "person", label: t("Your name"), value: knownName(), parse }],
  }).then((given) => {
    asking = null;
    if (given) keptForBrowser.set("name", given.person);
    return given?.person ?? null;
  });
  return asking;
}

/** The name, which is asked for the first time. If the person cancels, this throws an AbortError, which shows no toast. */
export async function personName() {
  const name = knownName() ?? (await askName());
  if (!name) throw new DOMException(t("Nothing was sent, since no name was given."), "AbortError");
  return name;
}
