// This folder holds what `bench` and `selftest` share: getting their ranks, calling a collective on
// known inputs, and counting the wrong elements. It runs on the main thread of each rank.
//
// This file gets the ranks. If a launcher started this process, it joins that job as a rank.
// Otherwise it becomes the launcher, and starts copies of the command with the hidden `--as-rank`.
import { Option, type Command } from 'commander';
import { init, type Communicator } from '../../index.js';
import { placement, type Placement } from '../../bootstrap/placement.js';
import { messageOf } from '../../common/errors.js';
import { resolveOptions } from '../../common/options.js';
import { addLaunchOptions, launch, type LaunchObserver, type LaunchOptions } from '../run/index.js';

/** `asRank` is set in a process that this command has started. */
export type JobOptions = LaunchOptions & { asRank?: string };

/** Follows this process's part in the job, be it that of the launcher or of a rank. */
export interface JobObserver extends LaunchObserver {
  /** Is called in a rank, before it joins. */
  onJoin(place: Placement): void;
}

interface RankCommand<Settings, Observer> {
  /** Reads the command's own arguments, once, before any rank starts. */
  settings: (command: Command) => Settings;
  /** Runs first, in the launcher and in every rank. */
  observe?: (settings: Settings, options: JobOptions) => Promise<Observer | undefined>;
  /** Runs on every rank, and resolves to whether all results were right. */
  perform: (
    communicator: Communicator,
    settings: Settings,
    observer?: Observer,
  ) => Promise<boolean>;
}

const DEFAULT_RANKS = 2;

/** Gives a command the options of `run`, and its action. */
export function runAsJob<Settings, Observer extends JobObserver>(
  command: Command,
  { settings, observe, perform }: RankCommand<Settings, Observer>,
): void {
  const own = command.options.length;
  const launchOptions = addLaunchOptions(command.optionsGroup('Ranks, as in `collectives run`:'))
    .options.slice(own)
    .filter((option) => option.attributeName() !== 'backend');
  command.addOption(new Option('--as-rank <settings>').hideHelp());

  async function takePart(options: JobOptions, chosen: Settings, observer?: Observer) {
    const launchOption = launchOptions.find(
      (it) => command.getOptionValue(it.attributeName()) !== undefined,
    );
    const place = placement(process.env, resolveOptions({ backend: options.backend }).backend);
    if (launchOption && place.size > 1) {
      command.error(
        `error: ${launchOption.long} starts ranks, but ${place.launcher} has started these already`,
      );
    }

    if (launchOption || place.launcher === 'none') {
      const main = require.resolve('../main.js');
      const rank = [main, command.name(), '--as-rank', JSON.stringify(chosen)];
      const how = { defaultRanks: DEFAULT_RANKS, tagged: false, observer };
      process.exitCode = await launch(options, rank, how);
      return;
    }
    observer?.onJoin(place);
    const communicator = await init({ backend: options.backend });
    const right = await perform(communicator, chosen, observer);
    // Only rank 0 exits with an error. If another rank did, the launcher would stop rank 0 before
    // it had printed the report.
    if (!right && communicator.rank === 0) process.exitCode = 1;
    await communicator.close();
    observer?.onEnd('It made every call, and closed');
  }

  command.action(async () => {
    const options = command.opts<JobOptions>();
    const chosen = options.asRank ? (JSON.parse(options.asRank) as Settings) : settings(command);
    const observer = await observe?.(chosen, options);
    await takePart(options, chosen, observer).catch((error: unknown) => {
      observer?.onEnd(messageOf(error));
      throw error;
    });
  });
}
