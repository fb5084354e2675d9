// The viewer's words, in English and Chinese. The English text is the key.
import { keptForBrowser } from "./stored.js";

const chinese = new Map();
const chosen = keptForBrowser.get("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");
document.documentElement.lang = chosen === "zh" ? "zh-CN" : "en";

export const language = () => chosen;

/** The page is loaded again, so nothing that was worded before is left over. */
export function setLanguage(name) {
  keptForBrowser.set("language", name);
  location.reload();
}

export function addChinese(words) {
  for (const [english, translated] of Object.entries(words)) chinese.set(english, translated);
}

/** `t("{count} left", {count: 3})`, in the reader's language. */
export function t(english, values = {}) {
  const text = (chosen === "zh" && chinese.get(english)) || english;
  return text.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}
