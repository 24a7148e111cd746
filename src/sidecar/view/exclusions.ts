/** The API server's CPU pays for each term, and a proxy in front of it for the length of the URL. */
const MOST_TERMS = 400;
const MOST_COUNTED = 20_000;

/** The busiest namespaces that will never be in this view, which the API server can leave out. Too few are always safe. */
export class Exclusions {
  private readonly counts = new Map<string, number>();
  /** How many lists of each resource have begun. */
  private readonly lists = new Map<string, number>();
  private limit = MOST_TERMS;

  count(namespace: string): void {
    const before = this.counts.get(namespace);
    if (before !== undefined || this.counts.size < MOST_COUNTED) this.counts.set(namespace, (before ?? 0) + 1);
  }

  has(namespace: string): boolean {
    return this.counts.has(namespace);
  }

  /** For a field selector. */
  terms(): string[] {
    const busiest = [...this.counts].sort(([, a], [, b]) => b - a).slice(0, this.limit);
    return busiest.map(([namespace]) => `metadata.namespace!=${namespace}`);
  }

  /**
   * A resource's first list gets no terms. They could name only the namespaces of its earlier pages, and would slow the
   * controller's start.
   */
  termsForPage(resource: string, isFirstPage: boolean): string[] {
    const lists = (this.lists.get(resource) ?? 0) + Number(isFirstPage);
    this.lists.set(resource, lists);
    return lists > 1 ? this.terms() : [];
  }

  /** For when a request with so many terms was refused, and passed without them. */
  onRefused(terms: number): void {
    this.limit = Math.min(this.limit, Math.floor(terms / 2));
  }
}
