// A link that goes down for a while, and one that stays down.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { startForTest, until } from '../launch/support.js';
import { COLLECTIVES, type Environment } from '../support/processes.js';
import { cutDuringCalls, startByVariables } from './jobs.js';
import { canMakeHosts, runOn, startNetwork, type Network } from './network.js';

/** Before Linux 6.15, there is no option to limit the time between TCP's retries. */
const OLD_KERNEL = `
  #include <errno.h>
  #include <netinet/in.h>
  #include <sys/syscall.h>
  #include <unistd.h>
  #define UNLESS_NEW(call) \\
    level == IPPROTO_TCP && name == 44 ? (errno = ENOPROTOOPT, -1) : syscall(call, fd, level, name, value, length)
  int setsockopt(int fd, int level, int name, const void* value, socklen_t length) { return UNLESS_NEW(SYS_setsockopt); }
  int getsockopt(int fd, int level, int name, void* value, socklen_t* length) { return UNLESS_NEW(SYS_getsockopt); }`;

function oldKernel({ folder }: Network): Environment {
  const LD_PRELOAD = join(folder, 'old-kernel.so');
  execFileSync('cc', ['-shared', '-fPIC', '-x', 'c', '-', '-o', LD_PRELOAD], { input: OLD_KERNEL });
  return { LD_PRELOAD };
}

/** It calls until the file appears. Between calls, it pauses for as long as its argument says. */
const PROGRAM = `
  const { allreduce } = require('node-collectives');
  const [pause, file] = process.argv.slice(1);
  (async () => {
    const data = new Float32Array(2 ** 16);
    await allreduce(data);
    console.log('ready');
    do {
      await require('node:timers/promises').setTimeout(Number(pause));
      await allreduce(data);
    } while (!(await allreduce(Number(fs.existsSync(file)), { op: 'min' })));
  })();`;

describe.skipIf(!canMakeHosts)('two hosts', { timeout: 120_000 }, () => {
  test.each([
    ['computes', 20_000, () => ({})],
    ['is in a call', 0, () => ({})],
    ['is in a call, on an older kernel', 0, oldKernel],
  ])('outlive 15 s without a link while the job %s', async (_, pause, envOf) => {
    const network = await startNetwork();
    const healed = join(network.folder, 'healed');
    const env = { COLLECTIVES_TOKEN: 'a test', ...envOf(network) };
    const launchers = network.hosts.map(({ prefix }) => {
      const rank = [process.execPath, '-e', PROGRAM, `${pause}`, healed];
      return startForTest([...prefix, ...COLLECTIVES, 'run', '--ips', 'alpha,beta', ...rank], env);
    });
    await until(() => launchers.every(({ stdout }) => stdout.includes('ready')));
    network.cut();
    await sleep(15_000);
    for (const host of network.hosts) runOn(host, `nft delete table ip cut; touch ${healed}`);
    for (const launcher of launchers)
      expect((await launcher.exited).status, launcher.stderr).toBe(0);
  });

  test.each([
    ['this kernel', () => ({})],
    ['an older kernel', oldKernel],
  ])('lose each other after COLLECTIVES_HOST_TIMEOUT, on %s', async (_, envOf) => {
    const network = await startNetwork();
    const job = { MASTER_ADDR: 'alpha', COLLECTIVES_TOKEN: 'a test', ...envOf(network) };
    const env = { ...job, COLLECTIVES_HOST_TIMEOUT: '5000' };
    const started = await startByVariables(network, undefined, { env });
    const { codes, milliseconds } = await cutDuringCalls(network, started);
    expect(codes).toEqual(Array(4).fill('ERR_PEER_LOST'));
    expect(milliseconds).toBeGreaterThan(3000);
    expect(milliseconds).toBeLessThan(18_000);
  });
});
