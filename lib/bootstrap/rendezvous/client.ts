import { describeEndpoint } from '../endpoint.js';
import type { Connection } from './connection.js';
import {
  type ServerMessage,
  fromFailure,
  type ClientMessage,
  RendezvousPeer,
  rendezvousError,
  toFailure,
} from './protocol.js';
import { Connector } from './sockets.js';
import { sleep, waitAtMost } from '../../addon/timers.js';
import type { CollectiveError } from '../../common/errors.js';

/**
 * After this rank's timeout, rank 0 has this long to say which ranks are missing. If it does not
 * answer, rank 0 itself is blamed.
 */
const SERVER_REPLY_MS = 2000;
const RECONNECT_DELAY_MS = 20;

/** The side of a rendezvous that every rank but 0 takes. It connects to rank 0. */
export class RendezvousClient<Info> extends RendezvousPeer<Info> {
  #connector?: Connector<ServerMessage<Info>, ClientMessage<Info>>;
  #connection?: Connection<ServerMessage<Info>, ClientMessage<Info>>;

  #onMissing?: (ranks: number[]) => void;

  protected async start(): Promise<void> {
    const { endpoint, rank, size } = this.options;
    while (!this.error) {
      this.#connector = new Connector(endpoint);
      const connection = (this.#connection = await this.#connector.connect());
      if (!connection) {
        const message = `${this.name(rank)} cannot join at ${describeEndpoint(endpoint)}: ${this.#connector.lastProblem}`;
        return this.fail(rendezvousError(message, [rank]));
      }
      connection.send({ type: 'arrive', rank, size, address: connection.localAddress });
      const ending = await this.#handleMessages(connection);
      connection.close();
      if (ending === 'over') return;
      this.#connection = undefined;
      await sleep(RECONNECT_DELAY_MS);
    }
  }

  protected async describeWait(): Promise<string | undefined> {
    if (!this.#connection) return `${this.waitingFor([0])} (${this.#connector?.lastProblem})`;
    const answer = new Promise<number[]>((resolve) => (this.#onMissing = resolve));
    this.#connection.send({ type: 'missing' });
    const ranks = await waitAtMost(SERVER_REPLY_MS, answer);
    if (this.isComplete) return undefined;
    return ranks ? this.waitingFor(ranks) : `${this.waitingFor([0])} (it has stopped answering)`;
  }

  protected onTimeout(timeout: number): void {
    const blameServer = (why: string) => {
      const message =
        `${this.name(0)} did not join within ${timeout} ms at ${describeEndpoint(this.options.endpoint)} ` +
        `(${why}). Check that it is running and can be reached, or raise COLLECTIVES_JOIN_TIMEOUT`;
      this.fail(rendezvousError(message, [0]));
    };
    if (!this.#connection) return blameServer(this.#connector?.lastProblem ?? 'no answer');
    this.#connection.send({ type: 'overdue', timeout });
    this.setDeadline(SERVER_REPLY_MS, () => blameServer('it has stopped answering'));
  }

  protected fail(error: CollectiveError): void {
    if (!this.error) this.#connection?.send(toFailure(error));
    this.#end(error);
  }

  protected finish(): void {
    this.#connection?.send({ type: 'finished' });
  }

  protected leave(): void {
    this.#connection?.send({ type: 'leave' });
    this.#connection?.close();
  }

  async #handleMessages(
    connection: Connection<ServerMessage<Info>, ClientMessage<Info>>,
  ): Promise<'over' | 'later'> {
    let serverLeft = false;
    while (!this.error) {
      const message = await connection.receive();
      switch (message?.type) {
        case 'later':
          return 'later';
        case 'introduce':
          connection.send({ type: 'hello', hello: this.options.info(message.address) });
          break;
        case 'missing':
          this.#onMissing?.(message.ranks);
          break;
        case 'roster':
          this.deliverPeers(message);
          this.#onMissing?.([]);
          break;
        case 'finished':
          this.onAllFinished?.();
          break;
        case 'leave':
          serverLeft = true;
          break;
        case 'failure':
          this.#end(fromFailure(message));
          break;
        default:
          if (!serverLeft) this.#end(this.lost(0));
          return 'over';
      }
    }
    return 'over';
  }

  #end(error: CollectiveError): void {
    if (this.error) return;
    this.error = error;
    this.#onMissing?.([]);
    this.#connector?.stop();
    this.#connection?.close();
    this.deliverError(error);
  }
}
