// Addresses, port ranges and Slurm's lists, as people and launchers write them.
import { afterEach, expect, test, vi } from 'vitest';
import { isLoopback, parseAddress } from '../../dist/bootstrap/address.js';
import { hostTimeout, listeningAddress, portRange } from '../../dist/bootstrap/network.js';
import { stepNodes } from '../../dist/bootstrap/slurm.js';
import { Variables } from '../../dist/bootstrap/variables.js';

afterEach(() => void vi.unstubAllEnvs());

test.each([
  ['node-1.example.', 'node-1.example.', undefined],
  [' "Node_1" ', 'Node_1', undefined],
  ['tcp://node1:29500', 'node1', 29500],
  ['192.168.001.010', '192.168.1.10', undefined],
  ['１０．０．０．１：８０', '10.0.0.1', 80],
  ['bücher.example', 'xn--bcher-kva.example', undefined],
  ['2001:DB8:0:0::1', '2001:db8::1', undefined],
  ['[2001:db8::1]', '2001:db8::1', undefined],
  ['[fe80::1%eth0]:29500', 'fe80::1%eth0', 29500],
  ['::ffff:10.0.0.1', '10.0.0.1', undefined],
])('%j is host %s, port %s', (text, host, port) => {
  expect(parseAddress(text)).toEqual({ host, port });
});

test.each(['', '10.0.0.1 172.17.0.1', 'a,b', 'n[1-2]', 'a:0', 'a:70000', 'a:b', '10.0.0.256'])(
  '%j is no address',
  (text) => expect(parseAddress(text)).toBeUndefined(),
);

test.each([
  ...['LocalHost', 'localhost.', 'localhost.localdomain', 'ip6-localhost', '127.0.1.1', '127.1'],
  ...['[::1]', '0:0:0:0:0:0:0:1', '::ffff:127.0.0.1', '0.0.0.0', '[::]'],
])('%s means this host', (text) => {
  expect(isLoopback(parseAddress(text)!.host)).toBe(true);
});

test.each(['localhost.example', '127.example', '::2', '10.127.0.1'])('%s does not', (host) => {
  expect(isLoopback(host)).toBe(false);
});

test.each(['20000-20100', '20000 - 20100', '20000:20100', '20000 20100', '20000–20100'])(
  '%j is a range of ports',
  (text) => {
    vi.stubEnv('COLLECTIVES_PORT_RANGE', text);
    expect(portRange()).toEqual({ firstPort: 20000, lastPort: 20100 });
  },
);

test.each([
  ['COLLECTIVES_PORT_RANGE', '20100-20000', portRange],
  ['COLLECTIVES_PORT_RANGE', '0-10', portRange],
  ['COLLECTIVES_PORT_RANGE', '60000-70000', portRange],
  ['COLLECTIVES_PORT_RANGE', '20000,20100', portRange],
  ['COLLECTIVES_HOST_TIMEOUT', '25s', hostTimeout],
  ['COLLECTIVES_INTERFACE', 'no-such', () => listeningAddress('127.0.0.1')],
])('%s=%s is refused', (name, value, read) => {
  vi.stubEnv(name, value);
  expect(read).toThrow(new RegExp(`${name} must be .*"${value}"`));
});

test("Slurm's list of nodes is expanded, only as far as it is needed", () => {
  const nodesIn = (list: string, most?: number) =>
    stepNodes(new Variables({ SLURM_STEP_NODELIST: list }), most).join(' ');
  expect(nodesIn('r[1-2]n[09-10],spare,x[3,5]')).toBe('r1n09 r1n10 r2n09 r2n10 spare x3 x5');
  expect(nodesIn('n[1-99999999999]', 2)).toBe('n1 n2');
});
