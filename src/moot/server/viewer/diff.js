// What differs between two texts: first by lines, then within changed lines by sentences, and then by words.

/** Chinese and Japanese put no spaces between words, so each of their characters counts as one. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}])[\p{L}\p{N}\p{M}]){1,80}|[^]/gu;
const SPLITTERS = [/[^\n]*\n|[^\n]+/g, /[^.!?;。！？；\n]*[.!?;。！？；\n]|[^.!?;。！？；\n]+/g, WORD];
/** The steps of work for one pair of texts. What is left when they run out is marked whole. */
const MOST_WORK = 3_000_000;
/** A passage of more characters than this is not split into words. */
const LONGEST_BY_WORDS = 100_000;

/**
 * Gives `{parts, isCoarse}`. A part is `{same}` or `{removed, added}`. Together they spell both texts exactly.
 */
export function diff(before, after) {
  const work = { left: MOST_WORK, isCoarse: false };
  return { parts: tidied(refined(before, after, 0, work)), isCoarse: work.isCoarse };
}

function refined(removed, added, level, work) {
  const splitter = SPLITTERS[level], whole = [{ removed, added }];
  if (removed === added) return [{ same: removed }];
  if (!splitter || !removed || !added) return whole;
  const isTooLong = splitter === WORD && removed.length + added.length > LONGEST_BY_WORDS;
  const parts = !isTooLong && work.left > 0 && compared(removed.match(splitter), added.match(splitter), work);
  if (!parts) {
    work.isCoarse = true;
    return whole;
  }
  return parts.flatMap((part) => ("same" in part ? part : refined(part.removed, part.added, level + 1, work)));
}

/** The parts for two lists of pieces. Pieces that only one list has cannot match, so the search leaves them out. */
function compared(before, after, work) {
  work.left -= before.length + after.length;
  const placesShared = (pieces, others) => [...pieces.keys()].filter((place) => others.has(pieces[place]));
  const left = placesShared(before, new Set(after)), right = placesShared(after, new Set(before));
  const matches = commonPieces(left.map((place) => before[place]), right.map((place) => after[place]), work);
  if (!matches) return null;
  const parts = [];
  let x = 0, y = 0;
  const changeUpTo = (endX, endY) => {
    if (x < endX || y < endY) parts.push({ removed: before.slice(x, endX).join(""), added: after.slice(y, endY).join("") });
  };
  for (const [inLeft, inRight] of matches) {
    changeUpTo(left[inLeft], right[inRight]);
    x = left[inLeft] + 1;
    y = right[inRight] + 1;
    append(parts, { same: before[x - 1] });
  }
  changeUpTo(before.length, after.length);
  return parts;
}

/**
 * The places of a longest common subsequence, by Myers's method, or null if the work runs out.
 *
 * `rounds[edits][added]` is how far into `before` one gets with so many edits, of which `added` are additions.
 */
function commonPieces(before, after, work) {
  const rounds = [];
  for (let edits = 0; work.left > 0; edits++) {
    const reached = new Int32Array(edits + 1);
    rounds.push(reached);
    for (let added = 0; added <= edits; added++) {
      let x = lastEdit(rounds, edits, added).x, y = x - edits + 2 * added;
      for (; x < before.length && y < after.length && before[x] === after[y]; x++, y++) work.left--;
      reached[added] = x;
      if (x >= before.length && y >= after.length) return traced(rounds, added);
    }
    work.left -= edits + 1;
  }
  return null;
}

/** Where the best path stands just after its last edit, and how many additions it had before that edit. */
function lastEdit(rounds, edits, added) {
  if (edits === 0) return { x: 0, added };
  const byRemoving = added < edits ? rounds[edits - 1][added] + 1 : -1;
  const byAdding = added > 0 ? rounds[edits - 1][added - 1] : -1;
  return byRemoving > byAdding ? { x: byRemoving, added } : { x: byAdding, added: added - 1 };
}

function traced(rounds, added) {
  const matches = [];
  for (let edits = rounds.length - 1; edits >= 0; edits--) {
    const edit = lastEdit(rounds, edits, added);
    for (let x = rounds[edits][added] - 1; x >= edit.x; x--) matches.push([x, x - edits + 2 * added]);
    added = edit.added;
  }
  return matches.reverse();
}

function append(parts, part) {
  const last = parts.at(-1);
  if (!last || "same" in last !== "same" in part) parts.push({ ...part });
  else for (const name in part) last[name] += part[name];
}

/** One character that happens to match between two changes would only break them up. */
function tidied(parts) {
  const joined = [], tidy = [];
  for (const part of parts) append(joined, part);
  joined.forEach((part, place) => {
    const isStray = part.same?.length === 1 && part.same !== "\n" && place > 0 && place < joined.length - 1;
    append(tidy, isStray ? { removed: part.same, added: part.same } : part);
  });
  return tidy;
}
