// What ranks on two hosts are told when a peer is only stopped, or only one of their links is cut.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { stop } from '../faults/support.js';
import type { Context } from '../support/job.js';
import { startByVariables } from './jobs.js';
import { canMakeHosts, startNetwork, type Host } from './network.js';

/** The TCP connections of a process, each as its own port and its peer's. */
function connectionsOf({ prefix: [program = '', ...args] }: Host, pid: number): number[][] {
  const lines = String(execFileSync(program, [...args, 'ss', '-Htnp'])).split('\n');
  return lines
    .filter((line) => line.includes(`pid=${pid},`))
    .map((line) => [...line.matchAll(/:(\d+) /g)].map(([, port]) => Number(port)));
}

describe.skipIf(!canMakeHosts)('across two hosts', { timeout: 120_000 }, () => {
  async function stopWithFullWindow() {
    const network = await startNetwork();
    const job = await startByVariables(network, undefined, {
      options: { backend: 'mock' },
      deadline: 100_000,
    });
    const transfer = ({ communicator, rank }: Context) =>
      Promise.all(
        Array.from({ length: 20_000 }, (_, index) =>
          rank === 0
            ? communicator.send(Int32Array.of(index), { to: 2 })
            : communicator.recv(new Int32Array(1), { from: 0 }),
        ),
      ).then((results) => results.at(-1)?.[0]);
    await stop(job.ranks[2]!);
    return { network, job, transfer, sent: job.ranks[0]!.settle(transfer) };
  }

  test('a rank that is stopped while messages pile up for it is not taken for dead', async () => {
    const { job, transfer, sent } = await stopWithFullWindow();
    await sleep(30_000);
    job.ranks[2]!.kill('SIGCONT');
    expect(await job.ranks[2]!.run(transfer)).toBe(19_999);
    expect((await sent).error).toBeUndefined();
  });

  test('a host that is lost while messages pile up for it is still noticed', async () => {
    const { network, sent } = await stopWithFullWindow();
    await sleep(2000);
    network.cut();
    expect((await sent).error).toMatchObject({ code: 'ERR_PEER_LOST' });
  });

  test('when one link is cut, no rank is told that it is lost itself, or that a peer died', async () => {
    const network = await startNetwork();
    const job = await startByVariables(network, undefined, { options: { backend: 'mock' } });
    const [ours, theirs] = network.hosts.map((host, index) =>
      connectionsOf(host, job.ranks[2 * index]!.pid),
    );
    const link = ours!.findLast(([from, to]) => theirs!.some(([a, b]) => a === to && b === from));
    network.cut(link);

    const failures = await job.run(({ communicator, failureOf }) =>
      failureOf(communicator.barrier().then(() => communicator.barrier())),
    );
    expect(failures.map(({ code }) => code)).toEqual(Array(4).fill('ERR_PEER_LOST'));
    expect([failures[0]!.ranks, failures[2]!.ranks]).toEqual([[2], [0]]);
    for (const { message } of failures)
      expect(message).toMatch(/cannot be reached from rank [02]|the link between/);
  });
});
