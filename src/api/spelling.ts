import { distance } from 'fastest-levenshtein';

/** The candidate that `word` is probably a misspelling of, if any is close enough. */
export function closestMatch(word: string, candidates: readonly string[]): string | undefined {
  const [best] = candidates
    .map((candidate) => ({ candidate, edits: distance(word.toLowerCase(), candidate.toLowerCase()) }))
    .sort((a, b) => a.edits - b.edits);
  return best && best.edits <= Math.max(2, word.length / 4) ? best.candidate : undefined;
}
