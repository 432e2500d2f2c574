// Compares what a rank saw with what the model predicted.
import assert from 'node:assert/strict';

export const isOnCard = (array) => typeof array?.free === 'function';

/** `explain` adds what is known about the first element that is wrong. */
export function verifyContents(actual, expected, explain = () => 'of the result') {
  assert.equal(actual.constructor, expected.constructor);
  assert.equal(actual.length, expected.length);
  for (let at = 0; at < expected.length; at++) {
    if (actual[at] === expected[at]) continue;
    assert.fail(`Element ${at} is ${actual[at]} and not ${expected[at]}, ${explain(at)}`);
  }
}

/** A call on a communicator that is about to be aborted may fail for that reason instead. */
export function verifyError(error, { error: expected }, { abortedBy }) {
  const aborted = abortedBy === undefined ? undefined : { code: 'ERR_ABORTED', ranks: [abortedBy] };
  const matches = (it) =>
    it && error.code === it.code && (!it.ranks || String(error.ranks) === String(it.ranks));
  if (error.name === 'CollectiveError' && (matches(expected) || matches(aborted))) return;
  const wanted = expected ? JSON.stringify(expected) : 'success';
  assert.fail(`Expected ${wanted}, but got ${error.code} [${error.ranks}]: ${error.message}`);
}

/**
 * `given` has the call's arguments. Later calls may be using those by the time that an async call
 * settles, so their contents are compared only if `isSync`, and otherwise at the next check.
 */
export async function verifyResult(result, { error, returns, contents, value }, given, isSync) {
  assert(!error, `Expected ${JSON.stringify(error)}, but the call succeeded`);
  if (returns) {
    assert(result === given[returns], `The result is not the call's ${returns}`);
    if (isSync && contents && !isOnCard(result)) verifyContents(result, contents);
  } else if (contents) {
    assert.equal(isOnCard(result), isOnCard(given.data), 'The result is not where the data is');
    verifyContents(isOnCard(result) ? await result.read() : result, contents);
    if (isOnCard(result)) result.free();
  } else {
    assert.deepEqual(result, value);
  }
}
