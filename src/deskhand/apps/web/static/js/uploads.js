// One conversation's files: sends them, removes them, and keeps their cards true.

import { get, post, Refusal, remove } from "./api.js";
import { size } from "./format.js";
import { t } from "./language.js";
import { complain } from "./views/toasts.js";
import { UploadView } from "./views/upload.js";

export class Uploads {
  #conversation;
  #limit;
  #place;
  #changed;
  /** By the server's name for each file, which has a number added if the user's was taken. */
  #views = new Map();

  /** `place` puts a card into the conversation. */
  constructor(conversation, limit, { place, changed }) {
    this.#conversation = conversation;
    this.#limit = limit;
    this.#place = place;
    this.#changed = changed;
  }

  restore(uploads, isFolded) {
    for (const upload of uploads) this.#show(this.#card(upload.name), upload, isFolded);
  }

  async add(files) {
    for (const [file, view] of files.map((file) => [file, this.#card(file.name)])) {
      await this.#send(file).then(
        (upload) => this.#show(view, upload, false),
        (error) => view.fail(error),
      );
    }
    await this.#refresh().catch(complain);
  }

  async #send(file) {
    // A browser may report an early refusal of a large body as a broken connection.
    if (file.size > this.#limit) throw new Refusal(413, { message: t.tooLarge(size(this.#limit)) });
    await this.#conversation.exist();
    return post(this.#conversation.path("uploads"), { query: { name: file.name }, body: file });
  }

  async #remove(name) {
    await remove(this.#conversation.path("uploads"), { query: { name } });
    this.#views.get(name).element.remove();
    this.#views.delete(name);
    await this.#refresh();
  }

  // One file can change the names of another's tables.
  async #refresh() {
    this.#changed();
    if (!this.#views.size) return;
    const { uploads } = await get(this.#conversation.path());
    for (const upload of uploads) this.#views.get(upload.name)?.update(upload);
  }

  #card(name) {
    const view = new UploadView(name, {
      ask: (question) => this.#conversation.ask(question),
      remove: (name) => this.#remove(name).catch(complain),
    });
    this.#place(view.element);
    return view;
  }

  #show(view, upload, isFolded) {
    this.#views.set(upload.name, view);
    view.show(upload, isFolded);
  }
}
