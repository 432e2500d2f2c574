// `collectives container`, with a Docker that only prints its arguments.
import { realpathSync } from 'node:fs';
import { delimiter } from 'node:path';
import { expect, test } from 'vitest';
import { cli, execute, folderWith, onCards, SLOW } from './support.js';

const COMMAND = ['node', 'two words', '--image'];

async function container(vendor: string, flags: string) {
  const cwd = realpathSync(folderWith({ docker: '#!/bin/sh\nprintf "%s\\n" "$@"\nexit 9\n' }));
  const env = {
    PATH: cwd + delimiter + process.env.PATH,
    COLLECTIVES_TOKEN: 'a secret',
    // Under `npm test`, the simulated host would otherwise start its command in npm's folder.
    INIT_CWD: cwd,
    // Should a real Docker be found after all, it has no daemon to talk to.
    DOCKER_HOST: `unix://${cwd}/none`,
  };
  const command = onCards(vendor, cli(`container --image vendor:1 ${flags} --`, ...COMMAND));
  const { status, stdout } = await execute(command, env, cwd);
  const args = stdout.trimEnd().split('\n');
  // Docker takes both `--flag value` and `--flag=value`.
  const words = args.flatMap((arg) => /^(--[\w-]+)=(.*)/.exec(arg)?.slice(1) ?? arg);
  const valuesOf = (flag: string) => words.filter((_, at) => words[at - 1] === flag);
  const cardsIn = (name: string) =>
    valuesOf('--env')
      .find((it) => it.startsWith(`${name}=`))
      ?.slice(name.length + 1)
      .split(',')
      .sort();
  return { status, stdout, args, valuesOf, cardsIn, cwd, env };
}

test(
  "runs the command as the caller, with Gaudi cards, and gives Docker's status",
  SLOW,
  async () => {
    const { status, stdout, args, valuesOf, cardsIn, cwd } = await container(
      'hccl',
      '--hpus 2,3 --mount /usr --mount /data:/inputs:ro',
    );
    expect(status).toBe(9);
    expect([args[0], ...args.slice(-4)]).toEqual(['run', 'vendor:1', ...COMMAND]);
    expect(args).not.toContain('--privileged');
    expect(valuesOf('--device')).toContain('/dev/accel/accel2');
    expect(cardsIn('HABANA_VISIBLE_DEVICES')).toEqual(['2', '3']);
    expect(valuesOf('--user')).toEqual([`${process.getuid!()}:${process.getgid!()}`]);
    expect(valuesOf('--network')).toEqual(['host']);
    expect(valuesOf('--workdir')).toEqual([cwd]);
    expect(valuesOf('--volume')).toEqual(
      expect.arrayContaining([`${cwd}:${cwd}`, '/usr:/usr:ro', '/data:/inputs:ro']),
    );
    expect(valuesOf('--env')).toContain('COLLECTIVES_TOKEN');
    expect(stdout).not.toContain('a secret');
  },
);

test('--privileged hides the other Kunlun cards, and --as-root sets no user', SLOW, async () => {
  const { args, valuesOf, cardsIn } = await container('bkcl', '--xpus 2-3 --privileged --as-root');
  expect(args).toContain('--privileged');
  expect(valuesOf('--device')).toContain('/dev/xpuctrl');
  expect(cardsIn('XPU_VISIBLE_DEVICES')).toEqual(['2', '3']);
  expect(valuesOf('--user')).toEqual([]);
});

test('--dry-run prints a line that a shell can run', SLOW, async () => {
  const { status, stdout, env } = await container('hccl', '--hpus all --dry-run');
  expect([status, stdout]).toEqual([0, expect.stringMatching(/^docker run /)]);
  const ran = await execute(['sh', '-c', stdout], env);
  expect(ran.stdout.trimEnd().split('\n').slice(-4)).toEqual(['vendor:1', ...COMMAND]);
});
