// This folder is `collectives container`, which runs a command in a vendor's Docker image with the
// chosen cards. main.ts registers it, and it runs on the main thread. The options that expose the
// cards come from the vendor's folder, and all the others from docker.ts.
import { InvalidArgumentError, Option, type Command } from 'commander';
import { cardListIn } from '../../vendors/card-list.js';
import { cardOptions, settingOptions, type ContainerFlags } from '../../vendors/docker.js';
import { listOf, loadVendor, vendors } from '../../vendors/registry.js';
import { mountOptions, runDocker, sessionOptions, shellLine, userOptions } from './docker.js';

interface Flags extends ContainerFlags {
  image: string;
  mount?: string[];
}

const EPILOGUE = `
The working folder is mounted at its own path. The exit status is the command's.

Example:
  collectives container --image my-gaudi-image --hpus 0,1 --mount /data -- npx collectives selftest`;

export function register(program: Command): void {
  const cardFlags = vendors().map(({ flag }) => `--${flag}`);
  const command = program
    .command('container')
    .description("Run a command in a vendor's image with the right cards exposed.")
    .usage(`--image <image> (${cardFlags.join(' | ')}) <list> [options] -- <command...>`)
    .argument('<command...>', 'the program and its arguments, passed on with no shell')
    .requiredOption('--image <image>', 'the Docker image', imageName);
  vendors().forEach(({ flag, title }, position, all) => {
    const later = all.slice(position + 1).map((other) => other.flag);
    const option = new Option(`--${flag} <list>`, `${title} cards: 0,1 or 0-3 or all`);
    command.addOption(option.conflicts(later));
  });
  command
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
    .action(async (words: string[], flags: Flags) => {
      const { entry, list } =
        cardListIn(flags) ?? command.error(`error: choose cards with ${listOf(cardFlags, 'or')}`);
      const mounts = mountOptions(flags.mount ?? [], flags.dryRun);
      const vendor = await loadVendor(entry);
      const args = [
        'run',
        ...sessionOptions(),
        ...(flags.privileged ? ['--privileged'] : []),
        ...(await cardOptions(vendor, list, flags, printNote)),
        ...settingOptions(vendor),
        ...(flags.asRoot ? [] : userOptions()),
        ...mounts,
        flags.image,
        ...words,
      ];
      if (flags.dryRun) console.log(shellLine(['docker', ...args]));
      else process.exitCode = await runDocker(args);
    });
}

function printNote(text: string): void {
  console.error(`collectives: ${text}`);
}

/** Rejects a name that starts with a dash, which Docker would read as an option. */
function imageName(text: string): string {
  if (/^\w\S*$/.test(text)) return text;
  throw new InvalidArgumentError('It is not the name of an image.');
}
