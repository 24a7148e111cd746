import { setTimeout as sleep } from 'node:timers/promises';
import assert from 'node:assert/strict';
import { HEALTH_PORT } from '../../src/api/labels';
import { RING_RESOURCE, type StoredRing } from '../../src/api/ring/schema';
import { leases } from '../../src/kube/resource';
import type { LocalPod } from '../../test/cluster/pod';
import { eventually } from '../../test/support/eventually';
import { RING, numbered } from '../../test/support/paas';
import { SHARD_NAMESPACE } from '../../test/support/stack';
import { millisecondsOf } from '../rig/load';
import { countLists, countWrites, peakMebibytes } from '../rig/meters';
import { populate } from '../rig/populate';
import { TIMEOUT_MS, Rig } from '../rig/rig';
import { atMost, count, figure, isThisProject, scenario } from '../scenario';
import type { Population, Size } from '../sizes';

const SHARDS = numbered('shard', 3);

/** Admission shares its thread with placement and with `/healthz`, which tells how long it would have waited. */
async function longestWaitMs({ address }: LocalPod, work: () => Promise<void>): Promise<number> {
  const probe = async () => (await fetch(`http://${address}:${HEALTH_PORT}/healthz`)).text();
  await probe();
  let longest = 0;
  let working = true;
  const keepProbing = async () => {
    for (; working; await sleep(20)) longest = Math.max(longest, await millisecondsOf(probe));
  };
  await Promise.all([keepProbing(), work().finally(() => (working = false))]);
  return longest;
}

/** Installs over objects that have no labels, which takes a sweep, and then fails a third of them over. */
async function installAndFailOver(rig: Rig, size: Population) {
  await populate(rig.client, size);
  const [dying] = await Promise.all([...SHARDS.map((shard) => rig.join(shard)), rig.watch()]);
  const startedAt = performance.now();
  await rig.install();
  await rig.atRest(SHARDS.length);
  const install = (rig.lastLabelAt - startedAt) / 1000;

  const failOver = async () => {
    await dying?.release();
    await rig.atRest(SHARDS.length - 1);
  };
  const wait = isThisProject(rig.contender) ? await longestWaitMs(rig.sharder, failOver) : void (await failOver());
  return { install, wait };
}

/** The failover is over when the dead shard's Lease is gone, and the ring's status has said so. */
async function untilLeaseIsGone({ client }: Rig): Promise<void> {
  const dead = { namespace: SHARD_NAMESPACE, name: SHARDS[0] };
  await eventually(async () => assert.equal((await client.get(leases, dead)).spec?.holderIdentity, ''), TIMEOUT_MS);
  // The sharder would delete it after a minute.
  await client.delete(leases, dead);
  await eventually(async () => {
    const { status } = await client.get<StoredRing>(RING_RESOURCE, { name: RING });
    assert.equal(status?.shards, SHARDS.length - 1);
  });
}

/** Re-checks and a sweep follow a failover. They are over when nothing has been listed for a while. */
async function untilListsEnd({ cluster }: Rig, quietSeconds: number): Promise<void> {
  const deadline = performance.now() + TIMEOUT_MS;
  for (;;) {
    const listsSince = await countLists(cluster);
    await sleep(quietSeconds * 1000);
    if ((await listsSince()) === 0) return;
    assert.ok(performance.now() < deadline, 'the sharder does not come to rest');
  }
}

async function idle(rig: Rig, seconds: number) {
  const aftermathCpuMs = rig.meterCpu();
  await untilLeaseIsGone(rig);
  await untilListsEnd(rig, seconds / 10);
  const aftermath = aftermathCpuMs(1000);

  const [writesSince, listsSince] = await Promise.all([countWrites(rig.cluster), countLists(rig.cluster)]);
  const cpuMs = rig.meterCpu();
  await sleep(seconds * 1000);
  // Ten milliseconds in each second are 1%.
  const idleCpu = cpuMs(10 * seconds);
  return { aftermath, idleCpu, idleLists: await listsSince(), idleWrites: (await writesSince()).allButLeases };
}

export function footprint({ footprint: { idleSeconds, ...large } }: Size) {
  const small = { ...large, objects: large.objects / 10 };
  return scenario({
    title: `The sharder with ${count(large.namespaces)} namespaces, through install, sweep and failover`,
    contenders: ['ours', 'reference'],
    rounds: 1,
    figures: {
      smallPeak: figure(`peak RSS, ${count(small.objects)} objects`, 'MiB', atMost(128)),
      largePeak: figure(`peak RSS, ${count(large.objects)} objects`, 'MiB', atMost(128)),
      growth: figure('growth from one to the other', '×', atMost(1.15)),
      install: figure(`install over ${count(large.objects)} objects`, 's'),
      wait: figure("longest wait for the sharder's thread in the failover", 'ms'),
      aftermath: figure('CPU time of the re-checks and the sweep after it', 's'),
      idleCpu: figure(`CPU, idle for ${idleSeconds} s`, '% of a core', atMost(1)),
      idleLists: figure('pages of 500 objects that sweeps listed then', ''),
      idleWrites: figure('writes then, other than to Leases', '', atMost(0)),
    },
    async measure(contender) {
      const smallPeak = await Rig.during(contender, async (rig) => {
        await installAndFailOver(rig, small);
        return peakMebibytes(rig.sharder);
      });
      return Rig.during(contender, async (rig) => {
        const busy = await installAndFailOver(rig, large);
        const resting = isThisProject(contender) ? await idle(rig, idleSeconds) : {};
        const largePeak = peakMebibytes(rig.sharder);
        return { ...busy, ...resting, smallPeak, largePeak, growth: largePeak / smallPeak };
      });
    },
  });
}
