import { Operation, type Handle } from '../../addon/index.js';
import { checkOptions } from '../arguments.js';
import { Channel, Pending } from '../state.js';
import { integerIn } from '../../common/validate.js';
import { invalidArgument } from '../../common/errors.js';

export function split<Child>(
  channel: Channel,
  options: unknown,
  wrap: (child: Channel) => Child,
): Pending<Child | undefined> {
  const given = checkOptions(options);
  if (!('color' in given)) throw invalidArgument('options', 'an object with a color', options);
  const color = given.color === undefined ? undefined : integerIn('color', given.color, -Infinity);
  const key = given.key === undefined ? channel.rank : integerIn('key', given.key, -Infinity);

  channel.enter(Operation.split);
  const id = channel.native.split(channel.handle, color, key, given.name);
  const adopt = channel.witness?.split(color);
  channel.witness?.record(Operation.split, {});
  return new Pending(id, (handle) => {
    if (handle === undefined) return undefined;
    const child = new Channel(handle as Handle, channel.heritage);
    adopt?.(child);
    return wrap(child);
  });
}
