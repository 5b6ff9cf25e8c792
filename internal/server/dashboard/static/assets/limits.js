// How many rows each list shows, so that the page stays small whatever the fleet's size.

const first = { agents: 20, problems: 4, held: 8, failed: 3, next: 3, roles: 5, queues: 6, timeline: 8 };
const step = 50;
const most = 200;

export class Limits {
  #rows = { ...first };

  of(list) {
    return this.#rows[list];
  }

  canGrow(list) {
    return this.#rows[list] < most;
  }

  grow(list) {
    this.#rows[list] = Math.min(most, this.#rows[list] + step);
  }
}
