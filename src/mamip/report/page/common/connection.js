/** @import { Answer, EditOptions, Review, Step } from "#page/common/types.js" */
/** @import { Message, Progress, Request } from "#page/protocol.js" */

const RETRY_MS = 1000;
/** @type {Answer} */
const NOT_SENT = { outcome: "lost", message: "That was not done: there is no connection to mamip." };
/** @type {Answer} */
const NOT_ANSWERED = {
  outcome: "lost",
  message: "The connection was lost before mamip answered. When it is back, check your last change.",
};
/** @type {Answer} */
const STOPPED = { outcome: "lost", message: "Nothing can be changed until this page has reloaded." };

/**
 * @typedef {object} Surroundings
 * @property {() => WebSocket} openSocket
 * @property {(question: string) => boolean} ask
 * @property {(isConnected: boolean, reason: string) => void} onConnection
 */

/**
 * A review that `mamip open` holds. Requests go out at once and in order, and the socket is opened again if it closes.
 * @template {{progress: Progress}} Update
 * @template Edit
 * @implements {Review<Update, Edit>}
 */
export class Connection {
  isLive = true;
  #surroundings;
  /** @type {WebSocket | null} It is null until the socket's first view has come. */
  #socket = null;
  /** @type {Map<number, (answer: Answer) => void>} */
  #unanswered = new Map();
  #lastRequest = 0;
  #seen = 0;
  #whyNotSent = NOT_SENT;

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.#surroundings = surroundings;
  }

  get isAtRisk() {
    return this.#unanswered.size > 0;
  }

  /** @param {(update: Update) => void} onUpdate */
  start(onUpdate) {
    const socket = this.#surroundings.openSocket();
    socket.onmessage = ({ data }) => {
      /** @type {Message<Update>} */
      const message = JSON.parse(data);
      if ("reply" in message) {
        this.#unanswered.get(message.reply)?.(message);
        this.#unanswered.delete(message.reply);
        return;
      }
      if (!this.#socket) this.#surroundings.onConnection(true, "");
      this.#socket = socket;
      this.#seen = message.update.progress.seen;
      onUpdate(message.update);
    };
    socket.onclose = ({ reason }) => {
      this.#drop(NOT_ANSWERED);
      this.#surroundings.onConnection(false, reason);
      setTimeout(() => this.start(onUpdate), RETRY_MS);
    };
  }

  /** Send nothing more, and follow no more updates. */
  stop() {
    if (this.#socket) Object.assign(this.#socket, { onmessage: null, onclose: null }).close();
    this.#whyNotSent = STOPPED;
    this.#drop(STOPPED);
  }

  /**
   * @param {Edit} edit
   * @param {EditOptions} [options]
   */
  edit(edit, options) {
    return this.#withQuestion({ action: "edit", edit, seen: this.#seen, ...options });
  }

  /**
   * @param {Edit} edit
   * @param {EditOptions} [options]
   */
  preview(edit, options) {
    return this.#request({ action: "preview", edit, seen: this.#seen, ...options });
  }

  save() {
    return this.#withQuestion({ action: "save", seen: this.#seen });
  }

  /**
   * Ask for a step that follows the reading, such as signing or sending.
   * @param {Step} step
   */
  act(step) {
    return this.#withQuestion({ seen: this.#seen, ...step });
  }

  /** @param {Answer} answer It is given to the requests that were on their way. */
  #drop(answer) {
    this.#socket = null;
    for (const resolve of this.#unanswered.values()) resolve(answer);
    this.#unanswered.clear();
  }

  /**
   * @param {Omit<Request<Edit>, "request">} request
   * @returns {Promise<Answer>}
   */
  async #withQuestion(request) {
    const answer = await this.#request(request);
    if (answer.outcome !== "question") return answer;
    if (!this.#surroundings.ask(answer.message)) return { outcome: "refused", message: "Nothing has changed." };
    return this.#request({ ...request, confirmed: true });
  }

  /**
   * @param {Omit<Request<Edit>, "request">} request
   * @returns {Promise<Answer>}
   */
  #request(request) {
    if (!this.#socket) return Promise.resolve({ ...this.#whyNotSent, isUnsent: true });
    const number = ++this.#lastRequest;
    this.#socket.send(JSON.stringify({ request: number, ...request }));
    return new Promise((resolve) => this.#unanswered.set(number, resolve));
  }
}
