// What a person has typed and not yet sent. It outlives navigation and reloading, and ends with the tab.
import { keptForTab } from "./stored.js";

export const draft = (key) => keptForTab.get(`draft ${key}`) ?? "";
export const setDraft = (key, text) => keptForTab.set(`draft ${key}`, text);
