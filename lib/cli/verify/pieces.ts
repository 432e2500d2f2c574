// Says how a collective's arrays are cut into pieces. The scripts in bench/ use this too.

export interface Division {
  /** Which array, if any, has a piece for every rank. The others are one piece. */
  divided?: 'input' | 'output' | 'both';
  /** Whether the pieces differ in length, so that the call takes `counts`. */
  uneven?: true;
}

export interface Pieces {
  /** The length of each piece of a rank's input. */
  ofInput: (rank: number) => number[];
  /** Returns a rank's `counts` option, if the call takes one. */
  countsOn: (rank: number) => number[] | undefined;
  /** Where a rank's own piece begins in the divided array. */
  ownBegin: (rank: number) => number;
}

export const sum = (values: number[]) => values.reduce((total, value) => total + value, 0);

/** Cuts the arrays of a job of `size` ranks into pieces of `count` elements on average. */
export function piecesOf({ divided, uneven }: Division, count: number, size: number): Pieces {
  // Uneven pieces grow as 1 : 2 : 3 and so on. In a short array the first are empty.
  const begin = (piece: number) =>
    uneven ? Math.floor(count * ((piece * (piece + 1)) / (size + 1))) : count * piece;
  const counts = Array.from({ length: size }, (_, piece) => begin(piece + 1) - begin(piece));

  const ofInput = (rank: number) => {
    if (!divided) return [count];
    if (divided === 'output') return [counts[rank]!];
    if (divided === 'input') return counts;
    // Each rank rotates the counts by its own number, so that all receive as much as they send.
    return counts.map((_, to) => counts[(to - rank + size) % size]!);
  };
  const countsOn = (rank: number) => (divided === 'both' ? ofInput(rank) : counts);
  return { ofInput, countsOn: uneven ? countsOn : () => undefined, ownBegin: begin };
}
