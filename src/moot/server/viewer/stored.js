// The browser's storage. It may be full or forbidden, as in a file opened from disk; then values last as long as the page.

function storage(area) {
  const values = new Map();
  return {
    get(key) {
      try {
        return values.has(key) ? values.get(key) : window[area].getItem(key);
      } catch {
        return null;
      }
    },
    /** An empty text removes the key. */
    set(key, text) {
      values.set(key, text || null);
      try {
        if (text) window[area].setItem(key, text);
        else window[area].removeItem(key);
      } catch {
        // It is still in `values`.
      }
    },
  };
}

export const keptForTab = storage("sessionStorage");
export const keptForBrowser = storage("localStorage");
