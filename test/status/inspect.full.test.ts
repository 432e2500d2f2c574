// `--inspect-rank` with other kinds of program, a port that is taken, and two hosts.
import { describe, expect, test } from 'vitest';
import { startNetwork } from '../hosts/network.js';
import { until } from '../launch/support.js';
import { hasGloo } from '../support/gloo.js';
import { debuggedProgram, debugRankOne, SHORT_LIMITS } from './inspect.js';
import { canMakeHosts, newHost, onHost } from './support.js';

const FLAGS = ['-n', '2', '--inspect-rank', '1'];

describe.skipIf(!canMakeHosts)('--inspect-rank', () => {
  test.each(['app.cjs', 'app.ts', 'app.mts'])('stops at the start of %s', async (name) => {
    const host = await newHost();
    const job = host.launch([...FLAGS, debuggedProgram(name)], SHORT_LIMITS);
    expect(await debugRankOne(host, job)).toBe(
      `paused in ${name}\nbreakpoint in ${name} on rank 1\n`,
    );
  });

  test('stops in init() behind a shell, and takes another port if 9229 is in use', async () => {
    const host = await newHost();
    const listen = `require('net').createServer().listen(9229, '127.0.0.1', () => console.log('up'))`;
    const holder = host.start([process.execPath, '-e', listen]);
    await until(() => holder.stdout);
    const command = ['sh', '-c', '"$0" "$1"; true', process.execPath, debuggedProgram('app.mjs')];
    const job = host.launch([...FLAGS, ...command], SHORT_LIMITS);
    expect(await debugRankOne(host, job)).toContain('breakpoint in app.mjs on rank 1');
  });

  test.skipIf(!hasGloo)('holds a rank on another host', async () => {
    const { hosts } = await startNetwork();
    const ips = hosts.map(({ address }) => address).join();
    const args = ['--ips', ips, '--inspect-rank', '1', debuggedProgram('app.mjs')];
    const both = hosts.map(({ prefix }) => onHost(prefix));
    const [first, second] = both.map((host) => host.launch(args, { COLLECTIVES_TOKEN: 'a test' }));
    await debugRankOne(both[1]!, second!);
    expect((await first!.exited).status).toBe(0);
    expect(first!.stderr).toMatch(
      /^collectives: rank 1 will wait for a debugger on its own host.*\n$/,
    );
  });
});
