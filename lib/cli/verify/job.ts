// This folder holds what `bench` and `selftest` share: getting their ranks, calling a collective on
// known inputs, and counting the wrong elements. It runs on the main thread of each rank.
//
// This file gets the ranks. If a launcher started this process, it joins that job as a rank.
// Otherwise it becomes the launcher, and starts copies of the command with the hidden `--as-rank`.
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
    // Only rank 0 exits with an error. If another rank did, the launcher would stop rank 0 before
    // it had printed the report.
    if (!right && communicator.rank === 0) process.exitCode = 1;
    await communicator.close();
  });
}
