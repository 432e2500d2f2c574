import { createHash } from 'node:crypto';

/** Repeatable choices: the same labels always give the same ones. Marsaglia's xorshift32. */
export function randomFrom(...labels) {
  let state = createHash('sha256').update(labels.join()).digest().readInt32LE() || 1;
  const fraction = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  const below = (limit) => Math.floor(fraction() * limit);
  return {
    below,
    chance: (probability) => fraction() < probability,
    pick: (choices) => choices[below(choices.length)],
    /** From 0 to below `limit`, with every order of magnitude equally likely. */
    scale: (limit) => Math.floor(limit ** fraction()) - 1,
  };
}
