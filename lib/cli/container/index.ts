// `collectives container`
import { InvalidArgumentError, Option, type Command } from 'commander';
import { cardOptions, type CardFlags } from './cards.js';
import { mountOptions, runDocker, sessionOptions, shellLine, userOptions } from './docker.js';

interface Flags extends CardFlags {
  image: string;
  xpus?: string;
  hpus?: string;
  mount?: string[];
}

const EPILOGUE = `
The working folder is mounted at its own path. The exit status is the command's.

Example:
  collectives container --image my-gaudi-image --hpus 0,1 --mount /data -- npx collectives selftest`;

export function register(program: Command): void {
  program
    .command('container')
    .description("Run a command in a vendor's image with the right cards exposed.")
    .usage('--image <image> (--xpus | --hpus) <list> [options] -- <command...>')
    .argument('<command...>', 'the program and its arguments, passed on with no shell')
    .requiredOption('--image <image>', 'the Docker image', imageName)
    .addOption(new Option('--xpus <list>', 'Kunlun cards: 0,1 or 0-3 or all').conflicts('hpus'))
    .option('--hpus <list>', 'Gaudi cards: 0,1 or 0-3 or all')
    .option(
      '--mount <spec>',
      'PATH, read-only at the same place, or HOST:CONTAINER[:OPTIONS]; repeatable',
      (spec: string, earlier: string[] = []) => [...earlier, spec],
    )
    .option('--as-root', "run as the image's user, usually root, instead of as you")
    .option('--privileged', 'give the container every device and capability')
    .option('--dry-run', 'print the docker command instead of running it')
    .addHelpText('after', EPILOGUE)
    .passThroughOptions()
    .action(async (words: string[], flags: Flags, command: Command) => {
      const list = flags.xpus ?? flags.hpus;
      if (list === undefined) command.error('error: choose cards with --xpus or --hpus');
      const mounts = mountOptions(flags.mount ?? [], flags.dryRun);
      const args = [
        'run',
        ...sessionOptions(),
        ...(flags.privileged ? ['--privileged'] : []),
        ...(await cardOptions(flags.xpus === undefined ? 'hccl' : 'bkcl', list, flags)),
        ...(flags.asRoot ? [] : userOptions()),
        ...mounts,
        flags.image,
        ...words,
      ];
      if (flags.dryRun) console.log(shellLine(['docker', ...args]));
      else process.exitCode = await runDocker(args);
    });
}

/** Docker would read one that starts with a dash as an option. */
function imageName(text: string): string {
  if (/^\w\S*$/.test(text)) return text;
  throw new InvalidArgumentError('It is not the name of an image.');
}
