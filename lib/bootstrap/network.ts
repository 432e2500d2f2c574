// The variables that fit a job to its network, and this host's own addresses.
import { isIP } from 'node:net';
import { networkInterfaces } from 'node:os';
import { MAX_PORT, Variables } from './variables.js';
import { invalidArgument } from '../common/errors.js';
import { millisecondsIn } from '../common/options.js';

const DEFAULT_HOST_TIMEOUT = 25_000;

/** How many milliseconds a host may be unreachable before it is lost. */
export function hostTimeout(): number {
  return millisecondsIn('COLLECTIVES_HOST_TIMEOUT') ?? DEFAULT_HOST_TIMEOUT;
}

/** The ports on which a rank may listen. Port 0 lets the system choose. */
export function portRange(): { firstPort: number; lastPort: number } {
  const found = new Variables(process.env).find('COLLECTIVES_PORT_RANGE');
  if (!found) return { firstPort: 0, lastPort: 0 };
  // Firewalls write a range with a colon, and the kernel with a space.
  const [, first, last = first] =
    /^(\d+)(?:(?:\s*(?:[-–—:~]|\.\.)\s*|\s+)(\d+))?$/.exec(found.value.normalize('NFKC')) ?? [];
  const [firstPort, lastPort] = [Number(first), Number(last)];
  if (firstPort >= 1 && firstPort <= lastPort && lastPort <= MAX_PORT)
    return { firstPort, lastPort };
  const expected = `a range such as 20000-20100, within 1-${MAX_PORT}`;
  throw invalidArgument(found.source, expected, found.value);
}

/**
 * Lists the addresses at which other hosts may reach this one, with IPv4 first. The host's name is
 * not used, because that often resolves to loopback.
 */
export function ownAddresses(): string[] {
  const chosen = chosenInterfaces();
  return Object.entries(networkInterfaces())
    .flatMap(([name, entries = []]) =>
      entries.filter(({ internal, scopeid }) => !scopeid && (chosen?.includes(name) ?? !internal)),
    )
    .sort((a, b) => a.family.localeCompare(b.family))
    .map(({ address }) => address);
}

/** Where this rank listens for its peers, given the address that the rendezvous found for it. */
export function listeningAddress(found: string): string {
  const addresses = chosenInterfaces() ? ownAddresses() : [];
  if (addresses.includes(found)) return found;
  return addresses.find((address) => isIP(address) === isIP(found)) ?? addresses[0] ?? found;
}

/** The interfaces that COLLECTIVES_INTERFACE names. `eth1` does not mean `eth10` if both exist. */
function chosenInterfaces(): string[] | undefined {
  const found = new Variables(process.env).find('COLLECTIVES_INTERFACE');
  if (!found) return undefined;
  const names = Object.entries(networkInterfaces()).flatMap(([name, entries]) =>
    entries?.some(({ scopeid }) => !scopeid) ? [name] : [],
  );
  if (names.includes(found.value)) return [found.value];
  const chosen = names.filter((name) => name.startsWith(found.value));
  if (chosen.length > 0) return chosen;
  const expected = `the name, or the start of the name, of an interface that has an address (${names.join(', ')})`;
  throw invalidArgument(found.source, expected, found.value);
}
