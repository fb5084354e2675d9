// The page's address, such as #/runs/ID?tab=cost&step=12. Every view has one, so Back, reload and a new tab work.
import { redraw } from "./dom.js";

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;  // it was typed by hand, with a stray per cent sign
  }
}

export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").slice(1).filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

export function link(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `#/${path.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/** The address of this page with some of its query changed. Null removes a name. */
export function withQuery(changes) {
  const { path, query } = here();
  return link(path, { ...query, ...changes });
}

/** With `replace`, Back passes over the address that is left. */
export function go(href, { replace = false } = {}) {
  if (replace) location.replace(href);
  else location.hash = href;
}

addEventListener("hashchange", redraw);
