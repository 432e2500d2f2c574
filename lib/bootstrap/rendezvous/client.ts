import type { CollectiveError } from '../../common/errors.js';
import type { Link } from './connection.js';
import {
  type ChairMessage,
  fromFailure,
  type GuestMessage,
  Meeting,
  rendezvousError,
  toFailure,
} from './protocol.js';
import { Dialler } from './sockets.js';
import { describeVenue } from '../endpoint.js';

/** How long rank 0 has, after our timeout, to say who is missing before it is blamed itself. */
const VERDICT_MS = 2000;
const CALL_AGAIN_MS = 20;

/** The side of a meeting of every rank but 0. */
export class Guest<Hello> extends Meeting<Hello> {
  #dialler?: Dialler<ChairMessage<Hello>, GuestMessage<Hello>>;
  #link?: Link<ChairMessage<Hello>, GuestMessage<Hello>>;

  protected async start(): Promise<void> {
    const { venue, rank, size } = this.options;
    while (!this.error) {
      this.#dialler = new Dialler(venue);
      const link = (this.#link = await this.#dialler.dial());
      if (!link) {
        const message = `${this.name(rank)} cannot join at ${describeVenue(venue)}: ${this.#dialler.obstacle}`;
        return this.fail(rendezvousError(message, [rank]));
      }
      link.send({ type: 'arrive', rank, size, address: link.localAddress });
      const ending = await this.#follow(link);
      link.close();
      if (ending === 'over') return;
      this.#link = undefined;
      await new Promise((resolve) => setTimeout(resolve, CALL_AGAIN_MS));
    }
  }

  protected onOverdue(timeout: number): void {
    const blameChair = (why: string) => {
      const message =
        `${this.name(0)} did not join within ${timeout} ms at ${describeVenue(this.options.venue)} ` +
        `(${why}). Check that it is running and can be reached, or raise COLLECTIVES_JOIN_TIMEOUT`;
      this.fail(rendezvousError(message, [0]));
    };
    if (!this.#link) return blameChair(this.#dialler?.obstacle ?? 'no answer');
    this.#link.send({ type: 'overdue', timeout });
    this.setDeadline(VERDICT_MS, () => blameChair('it has stopped answering'));
  }

  protected fail(error: CollectiveError): void {
    if (!this.error) this.#link?.send(toFailure(error));
    this.#end(error);
  }

  protected finish(): void {
    this.#link?.send({ type: 'finished' });
  }

  protected leave(): void {
    this.#link?.send({ type: 'leave' });
    this.#link?.close();
  }

  async #follow(link: Link<ChairMessage<Hello>, GuestMessage<Hello>>): Promise<'over' | 'later'> {
    let chairLeft = false;
    while (!this.error) {
      const message = await link.receive();
      switch (message?.type) {
        case 'later':
          return 'later';
        case 'introduce':
          link.send({ type: 'hello', hello: this.options.hello(message.address) });
          break;
        case 'roster':
          this.deliverRoster(message);
          break;
        case 'finished':
          this.onAllFinished?.();
          break;
        case 'leave':
          chairLeft = true;
          break;
        case 'failure':
          this.#end(fromFailure(message));
          break;
        default:
          if (!chairLeft) this.#end(this.lost(0));
          return 'over';
      }
    }
    return 'over';
  }

  #end(error: CollectiveError): void {
    if (this.error) return;
    this.error = error;
    this.#dialler?.stop();
    this.#link?.close();
    this.deliverError(error);
  }
}
