// Host names and IP addresses, as people write them.
import { isIP, isIPv6, SocketAddress } from 'node:net';
import { domainToASCII } from 'node:url';
import { MAX_PORT } from './variables.js';

export interface Address {
  host: string;
  port?: number;
}

/**
 * Reads a name or an address of either family, with or without brackets, quotes, a port or a scheme
 * such as `tcp://`. Returns undefined if the text is none of these.
 */
export function parseAddress(text: string): Address | undefined {
  // NFKC turns the full-width digits and colons of a Chinese keyboard into ASCII.
  const bare = text
    .normalize('NFKC')
    .trim()
    .replace(/^(["'])(.*)\1$/, '$2')
    .replace(/^(?:tcp|https?):\/\/([^/]*)\/?$/i, '$1');
  const [, bracketed, plain = bare, digits] =
    /^(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?$/.exec(bare) ?? [];
  const host = normalHost(bracketed ?? plain);
  if (!host || digits === undefined) return host ? { host } : undefined;
  const port = Number(digits);
  return port >= 1 && port <= MAX_PORT ? { host, port } : undefined;
}

function normalHost(text: string): string | undefined {
  const [address = '', zone] = text.split('%');
  if (isIPv6(address)) {
    const shortest = unmapped(new SocketAddress({ address, family: 'ipv6' }).address);
    return zone ? `${shortest}%${zone}` : shortest;
  }
  // The system would read a padded number, as in 10.0.0.010, as octal.
  if (/^[\d.]+$/.test(text)) return domainToASCII(text.replace(/\b0+(?=\d)/g, '')) || undefined;
  const name = /^[ -~]*$/.test(text) ? text : domainToASCII(text);
  return /^[\w.-]{1,253}$/.test(name) ? name : undefined;
}

/** An IPv6 socket reports an IPv4 address with a prefix, which this removes. */
export function unmapped(address: string): string {
  return address.replace(/^::ffff:(?=.*\.)/, '');
}

/**
 * Tells whether `host` means this host wherever it is used. Other names are not resolved, because a
 * real host's name often resolves to loopback on that host itself.
 */
export function isLoopback(host: string): boolean {
  return isIP(host)
    ? /^(127\..*|0\.0\.0\.0|::1?)$/.test(host)
    : /^(ip6-)?localhost[46]?(\.localdomain[46]?)?\.?$/i.test(host);
}

export function formatAddress(host: string, port: number): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
