// Loading again without overlap, so that older news never follows newer.

/** Gives a function that runs `load` after any load under way. Calls that come meanwhile share one run. */
export function oneAtATime(load) {
  let last = Promise.resolve(), next = null;
  function begin() {
    next = null;
    return load();
  }
  return () => (next ??= last = last.then(begin, begin));
}
