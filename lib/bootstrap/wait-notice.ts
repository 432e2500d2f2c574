// A join may rightly take minutes, but it must not do so in silence.
import { Timer } from '../addon/timers.js';
import { IS_DEBUGGED } from '../common/debugger.js';

const NOTICE_AFTER_MS = 10_000;
const ASK_AGAIN_MS = 1000;

/** Says once, after 10 s, whom a join is waiting for and where. */
export class WaitNotice {
  /** Each step of a join sets this. It gives no text while the step waits for no other process. */
  describe: () => Promise<string | undefined> | string | undefined = () => undefined;
  #timer = new Timer(NOTICE_AFTER_MS, () => void this.#tell());
  #isOver = false;

  constructor(private readonly say: (message: string) => void) {}

  cancel(): void {
    this.#isOver = true;
    this.#timer.cancel();
  }

  async #tell(): Promise<void> {
    // The launcher has already said which rank waits for a debugger.
    if (IS_DEBUGGED) return;
    const text = await this.describe();
    if (this.#isOver) return;
    if (text) this.say(`Joining has taken over ${NOTICE_AFTER_MS / 1000} s: ${text}`);
    else this.#timer = new Timer(ASK_AGAIN_MS, () => void this.#tell());
  }
}
