import { CollectiveError, invalidArgument } from '../common/errors.js';

/** A value and the name of the variable that it came from, which errors quote. */
export interface Sourced<T> {
  value: T;
  source: string;
}

export const MAX_PORT = 65535;

/** Reads a launcher's environment variables. An empty one counts as unset. */
export class Variables {
  constructor(private readonly env: NodeJS.ProcessEnv) {}

  /** Returns the first of `names` that is set. */
  find(...names: string[]): Sourced<string> | undefined {
    for (const source of names) {
      const value = this.env[source]?.trim();
      if (value) return { value, source };
    }
    return undefined;
  }

  text(...names: string[]): string | undefined {
    return this.find(...names)?.value;
  }

  integer(names: string[], min: number, max = 2 ** 31 - 1): Sourced<number> | undefined {
    const found = this.find(...names);
    if (!found) return undefined;
    const value = /^\d+$/.test(found.value) ? Number(found.value) : NaN;
    if (value >= min && value <= max) return { value, source: found.source };
    const range = value > max ? `from ${min} to ${max}` : `of at least ${min}`;
    throw invalidArgument(found.source, `a whole number ${range}`, found.value);
  }

  port(name: string): number | undefined {
    return this.integer([name], 1, MAX_PORT)?.value;
  }

  /** Returns the secret that a job of several hosts must have, or throws if it is not set. */
  token(): string {
    const token = this.text('COLLECTIVES_TOKEN');
    if (token) return token;
    throw new CollectiveError(
      'ERR_RENDEZVOUS',
      'a job of several hosts needs a secret, so that strangers cannot join it. Make one with\n' +
        '  export COLLECTIVES_TOKEN=$(openssl rand -hex 32)\n' +
        'and give every host that same value',
    );
  }
}
