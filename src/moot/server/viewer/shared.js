// A run in one file, which holds all that the page would ask a server for.
import { h, mount } from "./dom.js";
import { parseExactly } from "./format.js";
import { languageButton, themeButton } from "./preferences.js";
import { runPage } from "./run.js";

const held = parseExactly(document.getElementById("run").textContent), trees = new Map(held.markdown);

async function heldCall(number) {
  const { setup, last, ...call } = held.calls[number], messages = [];
  for (let turn = held.turns[last]; turn; turn = held.turns[turn.before]) messages.unshift(turn);
  return { ...call, request: { ...held.setups[setup], messages } };
}

const page = runPage({ call: heldCall, markdown: async (texts) => texts.map((text) => trees.get(text)) });
page.show(held.run);
mount(document.querySelector("header"), () => [h("span.brand", "moot"), h(".preferences", languageButton(), themeButton())]);
mount(document.querySelector("main"), page.view);
