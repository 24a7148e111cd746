import { EventStream } from '../cluster/process';
import type { Controller } from './controller';
import type { Event } from './upstream';
import type { SidecarWorld } from './world';

const PAGE_SIZE = 3;

/** A controller's cache of one resource, kept as client-go's reflector keeps it. It reads each event a little late. */
export class ModelInformer {
  /** By uid. */
  objects = new Map<string, any>();
  isSynced = false;
  /** The version of its last list. */
  listedAt = 0;
  /** The uids that it has had events of. */
  readonly seen = new Set<string>();
  readonly stream: EventStream;
  /** Undefined while it has to list. */
  version: string | undefined;

  constructor(
    private readonly world: SidecarWorld,
    private readonly controller: Controller,
    readonly resource: string,
  ) {
    this.stream = new EventStream(controller.process, () => world.random.between(1, world.settings.cacheLagMs));
  }

  async run(): Promise<never> {
    const { controller, world } = this;
    for (let failures = 0; ;) {
      try {
        if (this.version === undefined && world.settings.listing !== 'streamed') await this.list();
        await this.watch();
        failures = this.version === undefined ? failures + 1 : 0;
      } catch {
        failures++;
      }
      const backoffMs = Math.min(30_000, 800 * 2 ** (failures - 1));
      if (failures > 0) await controller.process.sleep(world.random.between(backoffMs, 2 * backoffMs));
    }
  }

  private async list(): Promise<void> {
    const limit = this.world.settings.listing === 'paged' ? PAGE_SIZE : Infinity;
    const items: any[] = [];
    for (let token = ''; ;) {
      const page = await this.controller.call((proxy, closed) => proxy.list(this.resource, limit, token, closed));
      await this.whenRead();
      items.push(...page.items);
      token = page.continue;
      if (!token) return this.replace(items, page.resourceVersion);
    }
  }

  private async watch(): Promise<void> {
    const { version, stream } = this;
    let initial: any[] | undefined = version === undefined ? [] : undefined;
    const read = (event: Event) => {
      if (!initial || event.type === 'ERROR') return this.apply(event);
      if (event.object) return void initial.push(event.object);
      this.replace(initial, event.resourceVersion);
      initial = undefined;
    };
    const emit = (event: Event) => stream.deliver(() => read(event));
    try {
      await this.controller.call((proxy, closed) => proxy.watch(this.resource, version, emit, closed));
    } finally {
      await this.whenRead();
    }
  }

  /** The end of a response comes after all its events. */
  private whenRead(): Promise<void> {
    return new Promise((resolve) => this.stream.deliver(resolve));
  }

  private apply({ type, object, resourceVersion }: Event): void {
    this.version = type === 'ERROR' ? undefined : resourceVersion;
    if (!object) return;
    const { uid } = object.metadata;
    this.seen.add(uid);
    this.controller.shown.add(this.world.unitOf(object));
    if (type !== 'DELETED') this.objects.set(uid, object);
    else if (this.objects.delete(uid)) this.world.auditor.onForgotten(this.controller, this.resource, object);
    this.controller.enqueue();
  }

  private replace(items: readonly any[], version: string): void {
    const before = this.objects;
    this.objects = new Map(items.map((object) => [object.metadata.uid, object]));
    for (const object of items) this.controller.shown.add(this.world.unitOf(object));
    for (const [uid, object] of before) {
      if (!this.objects.has(uid)) this.world.auditor.onForgotten(this.controller, this.resource, object);
    }
    [this.version, this.listedAt, this.isSynced] = [version, Number(version), true];
    this.controller.enqueue();
  }
}
