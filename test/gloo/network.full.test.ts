// The gloo backend between network namespaces.
import { readFileSync } from 'node:fs';
import { afterAll, describe, expect, test } from 'vitest';
import { conformance, type Configuration } from '../conformance/suite.js';
import { allBut, DETECTION_MS, expectBlame, rankOf, stop, timeOf } from '../faults/support.js';
import { canMakeHosts, INTERFACE, runOn, startNetwork, type Host } from '../hosts/network.js';
import { startJob, type Context, type Failure } from '../support/job.js';
import { countHosts, hostIndexOf, onNamedHosts, onNetwork } from './layouts.js';

const LAYOUTS = ['ab', 'aabb', 'aaabcc', 'abcab'];
const MIB = 2 ** 20;

const sentBy = (host: Host, name: string) =>
  Number(runOn(host, `cat /sys/class/net/${name}/statistics/tx_bytes`));

/** Returns how many elements of an allreduce are wrong. */
async function countWrong({ communicator, rank, size }: Context, length: number) {
  const data = new Float32Array(length);
  for (let index = 0; index < length; index++) data[index] = (index % 1000) + rank;
  await communicator.allreduce(data);
  const ranks = (size * (size - 1)) / 2;
  return data.reduce((wrong, sum, index) => wrong + +(sum !== size * (index % 1000) + ranks), 0);
}

/** Leaves the rank in an endless stream of calls, whose failure `failure` gives. */
async function keepCalling({ communicator, state, failureOf }: Context) {
  const data = new Float32Array(2 ** 20);
  await communicator.allreduce(data);
  state.failure = failureOf(async () => {
    for (;;) await communicator.allreduce(data);
  });
}
const failure = ({ state }: Context) => state.failure as Promise<Failure>;

for (const label of ['a', 'aaa'])
  conformance({ backend: 'gloo', label, size: label.length, start: () => onNamedHosts(label) });

describe.skipIf(!canMakeHosts)('between namespaces', { timeout: 300_000 }, () => {
  const cleanUps: (() => void)[] = [];
  afterAll(() => cleanUps.toReversed().forEach((cleanUp) => cleanUp()));

  function conformanceOn(label: string, rest: Partial<Configuration>) {
    const options = { count: countHosts(label), onFinished: cleanUps.push.bind(cleanUps) };
    const start = async () => onNetwork(await startNetwork(options), label);
    conformance({ backend: 'gloo', label, size: label.length, start, ...rest });
  }
  conformanceOn('ab', { longBytes: 5 * MIB });
  conformanceOn('aabb', { longBytes: 5 * MIB });
  conformanceOn('aaabcc', { chunkBytes: 256 });
  conformanceOn('abcab', { chunkBytes: 1024, check: false });
  conformanceOn('abab', { chunkBytes: 1024, reproducible: true });

  describe.for(LAYOUTS)('on hosts %s', (layout) => {
    const last = layout.length - 1;
    async function startCalling(timeout: number) {
      const network = await startNetwork({ count: countHosts(layout) });
      const job = await startJob(
        layout.length,
        onNetwork(network, layout, { timeout, joinTimeout: 40_000 }),
      );
      await job.run(keepCalling);
      return { network, job };
    }

    test.for([0, last])('rank %i is named by every survivor when it is killed', async (victim) => {
      const { job } = await startCalling(60_000);
      rankOf(job, victim).kill();
      const failures = Promise.all(allBut(job, victim).map((rank) => rank.run(failure)));
      expect(await timeOf(failures)).toBeLessThan(DETECTION_MS);
      expectBlame(await failures, 'ERR_PEER_LOST', [victim]);
    });

    test('a stopped rank is named at the timeout', async () => {
      const { job } = await startCalling(2000);
      await stop(rankOf(job, last));
      const failures = await Promise.all(allBut(job, last).map((rank) => rank.run(failure)));
      expectBlame(failures, 'ERR_TIMEOUT', [last]);
    });

    test('a host that is cut off is named by its host timeout', async () => {
      const { network, job } = await startCalling(120_000);
      const lost = hostIndexOf(layout, last);
      const chain = (hook: string) =>
        `chain ${hook} { type filter hook ${hook} priority 0; policy drop; };`;
      runOn(network.hosts[lost]!, `nft 'table ip cut { ${chain('input')} ${chain('output')} }'`);
      const others = job.ranks.filter(({ rank }) => hostIndexOf(layout, rank) !== lost);
      const failures = Promise.all(others.map((rank) => rank.run(failure)));
      expect(await timeOf(failures)).toBeLessThan(30_000);
      for (const { code, ranks } of await failures)
        expect([code, ranks?.map((rank) => hostIndexOf(layout, rank))]).toEqual([
          'ERR_PEER_LOST',
          [lost],
        ]);
    });
  });

  test('a host of four ranks sends an array once, and none of it over loopback', async () => {
    const network = await startNetwork();
    const job = await startJob(8, onNetwork(network, 'aaaabbbb'));
    const counts = () =>
      network.hosts.flatMap((host) => [sentBy(host, INTERFACE), sentBy(host, 'lo')]);
    const before = counts();
    expect(await job.run(countWrong, 4 * MIB)).toEqual(Array(8).fill(0));
    const [linkA, loopbackA, linkB, loopbackB] = counts().map(
      (count, index) => (count - before[index]!) / (16 * MIB),
    );
    for (const share of [linkA, linkB]) {
      expect(share).toBeGreaterThanOrEqual(1);
      expect(share).toBeLessThanOrEqual(1.15);
    }
    for (const share of [loopbackA, loopbackB]) expect(share).toBeLessThan(0.001);
  });

  test("in an allgather, a host sends only its own ranks' arrays", async () => {
    const network = await startNetwork();
    const job = await startJob(4, onNetwork(network, 'abaa'));
    const counts = () => network.hosts.map((host) => sentBy(host, INTERFACE));
    const before = counts();
    await job.run(async ({ communicator }) => {
      await communicator.allgather(new Uint8Array(4 * 2 ** 20));
    });
    const arrays = counts().map((count, index) => (count - before[index]!) / (4 * MIB));
    expect(arrays.map(Math.round)).toEqual([3, 1]);
  });

  test.for(['ab', 'aabb'])(
    'on hosts %s, calls on 256 MiB take at most 32 MiB more',
    async (layout) => {
      const job = await startJob(layout.length, onNetwork(await startNetwork(), layout));
      await job.run(({ state }) => void (state.data = new Float32Array(2 ** 26).fill(1)));
      const status = (field: string) =>
        job.ranks.map(
          ({ pid }) =>
            1024 *
            Number(
              new RegExp(`${field}:\\s+(\\d+)`).exec(
                readFileSync(`/proc/${pid}/status`, 'utf8'),
              )![1],
            ),
        );
      const before = status('VmRSS');
      await job.run(async ({ communicator, state, size }) => {
        const data = state.data as Float32Array<ArrayBuffer>;
        const [half, other] = [data.subarray(0, data.length / 2), data.subarray(data.length / 2)];
        await communicator.allreduce(data);
        await communicator.allreduce(new Uint16Array(data.buffer), { dtype: 'bfloat16' });
        await communicator.allreduce(
          Array.from({ length: 2048 }, (_, index) => data.subarray(index << 15, (index + 1) << 15)),
        );
        await communicator.allgather(half.subarray(0, half.length / size), { out: other });
        await communicator.reduceScatter(half, { out: other.subarray(0, half.length / size) });
        await communicator.alltoall(half, { out: other });
        await communicator.broadcast(data);
      });
      for (const [rank, peak] of status('VmHWM').entries())
        expect(peak - before[rank]!).toBeLessThan(32 * MIB);
    },
  );

  test('16 hosts of 4 ranks join and get the right results', async () => {
    const layout = [...'abcdefghijklmnop'].map((host) => host.repeat(4)).join('');
    const network = await startNetwork({ count: 16 });
    const job = await startJob(64, {
      ...onNetwork(network, layout, { timeout: 200_000 }),
      deadline: 250_000,
    });
    for (const length of [1, 1000, MIB])
      expect(await job.run(countWrong, length)).toEqual(Array(64).fill(0));
    const gathered = await job.run(({ communicator, rank }) => communicator.allgatherObject(rank));
    expect(gathered).toEqual(Array(64).fill([...Array(64).keys()]));
  });

  test('a job survives 5 ms of delay with 1% loss', async () => {
    const network = await startNetwork({ lossy: true });
    const job = await startJob(4, { ...onNetwork(network, 'aabb'), deadline: 200_000 });
    for (const length of [...Array(40).fill([1, 5000]).flat(), MIB])
      expect(await job.run(countWrong, length)).toEqual([0, 0, 0, 0]);
    expect(await job.finish(), job.stderr).toEqual(Array(4).fill({ status: 0, signal: null }));
    const snmp = runOn(network.hosts[0], 'cat /proc/net/snmp').match(/^Tcp:.*/gm)!;
    const [names, values] = snmp.map((line) => line.split(' '));
    expect(Number(values![names!.indexOf('RetransSegs')])).toBeGreaterThan(10);
  });
});
