const Sequencer = require('@jest/test-sequencer').default;

/** These take minutes, and their files are short. With no times in its cache, Jest would start them last. */
const SLOWEST =
  /\/(main\/[\w-]+|load|e2e\/output|any-cluster|tutorial|steering|(sidecar-)?chaos|sidecar-(python|kopf|java|fit|by-object)|mutations|neighbours|examples|sidecars|simulation|measured-load)\.test\.ts$/;

module.exports = class extends Sequencer {
  async sort(tests) {
    const sorted = await super.sort(tests);
    return sorted.toSorted((a, b) => Number(SLOWEST.test(b.path)) - Number(SLOWEST.test(a.path)));
  }
};
