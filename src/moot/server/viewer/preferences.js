// The switches for the language and the theme, which a shared file has too.
import { h } from "./dom.js";
import { keptForBrowser } from "./stored.js";
import { language, setLanguage, t } from "./words.js";
import "./zh-shell.js";

const root = document.documentElement;
if (keptForBrowser.get("theme")) root.dataset.theme = keptForBrowser.get("theme");

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  keptForBrowser.set("theme", root.dataset.theme);
}

export function themeButton() {
  const name = t("Light or dark");
  return h("button.quiet", { type: "button", onclick: switchTheme, title: name, "aria-label": name }, "◐");
}

/** It is worded in the language that it leads to. */
export function languageButton({ disabled = false } = {}) {
  const [other, name] = language() === "zh" ? ["en", "English"] : ["zh", "中文"];
  return h("button.quiet", { type: "button", lang: other, disabled, onclick: () => setLanguage(other) }, name);
}
