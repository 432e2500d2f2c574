// How bench and selftest get their ranks: they start them, or are one already.
import { Option, type Command } from 'commander';
import { init, type Communicator } from '../../index.js';
import { placement } from '../../bootstrap/placement.js';
import { addLaunchOptions, launch, type LaunchOptions } from '../run/index.js';

interface RankCommand<Settings> {
  /** Reads the command's own arguments, once, before any rank starts. */
  settings: (command: Command) => Settings;
  /** Runs on every rank, and resolves to whether all results were right. */
  perform: (communicator: Communicator, settings: Settings) => Promise<boolean>;
}

const DEFAULT_RANKS = 2;

/** Gives a command the options of `run`, and its action. */
export function runAsJob<Settings>(
  command: Command,
  { settings, perform }: RankCommand<Settings>,
): void {
  const own = command.options.length;
  const launchOptions = addLaunchOptions(command.optionsGroup('Ranks, as in `collectives run`:'))
    .options.slice(own)
    .filter((option) => option.attributeName() !== 'backend');
  command.addOption(new Option('--as-rank <settings>').hideHelp());

  command.action(async () => {
    const options = command.opts<LaunchOptions & { asRank?: string }>();
    const chosen = options.asRank ? (JSON.parse(options.asRank) as Settings) : settings(command);
    const launchOption = launchOptions.find(
      (it) => command.getOptionValue(it.attributeName()) !== undefined,
    );
    const { launcher, size } = placement();
    if (launchOption && size > 1) {
      command.error(
        `error: ${launchOption.long} starts ranks, but ${launcher} has started these already`,
      );
    }

    if (launchOption || launcher === 'none') {
      const main = require.resolve('../main.js');
      const rank = [main, command.name(), '--as-rank', JSON.stringify(chosen)];
      process.exitCode = await launch(options, rank, {
        defaultRanks: DEFAULT_RANKS,
        tagged: false,
      });
      return;
    }
    const communicator = await init({ backend: options.backend });
    const right = await perform(communicator, chosen);
    // Only rank 0 fails: a launcher would stop it, report and all, at another rank's failure.
    if (!right && communicator.rank === 0) process.exitCode = 1;
    await communicator.close();
  });
}
