import { isLater } from '../../kube/resource';

/** A client resumes from its last list or bookmark, so few are worth keeping. */
const MOST_FRESH = 64;

/**
 * Makes the informers of one resource list again, after a namespace has joined the view whose objects were hidden from
 * them. A request does not say which informer it is from, so a watch is judged by the version that it resumes from.
 */
export class Relists {
  private current = new AbortController();
  /** The latest version that any client has been sent. */
  private sentUpTo = '';
  /** A client at this version or an earlier one may lack objects, unless the version is a fresh one. */
  private staleUpTo = '';
  private readonly fresh = new Set<string>();

  /** Aborts at the next `require`. A list or a watch takes it when it begins. */
  get signal(): AbortSignal {
    return this.current.signal;
  }

  require(): void {
    this.staleUpTo = this.sentUpTo;
    this.fresh.clear();
    const { current } = this;
    this.current = new AbortController();
    current.abort();
  }

  /** @param since - the signal that the request began with */
  onSent(version: string, since: AbortSignal): void {
    if (isLater(version, this.sentUpTo)) this.sentUpTo = version;
    if (since.aborted) {
      if (isLater(version, this.staleUpTo)) this.staleUpTo = version;
      this.fresh.delete(version);
    } else if (!isLater(version, this.staleUpTo)) {
      this.fresh.add(version);
      for (const old of this.fresh) if (this.fresh.size > MOST_FRESH) this.fresh.delete(old);
    }
  }

  /** Without a version, or with "0", a watch begins with all objects. */
  mayResumeFrom(version: string): boolean {
    return version === '' || version === '0' || isLater(version, this.staleUpTo) || this.fresh.has(version);
  }
}
