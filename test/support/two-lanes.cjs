// A Jest runner. The end-to-end tests run one at a time and mostly wait, so the others run beside them, in a worker.
const { default: TestRunner } = require('jest-runner');

module.exports = class TwoLanes {
  supportsEventEmitters = true;

  constructor(config, context) {
    this.lanes = [new TestRunner(config, context), new TestRunner(config, context)];
    this.inBand = config.runInBand;
  }

  on(event, listener) {
    const subscriptions = this.lanes.map((lane) => lane.on(event, listener));
    return () => subscriptions.forEach((unsubscribe) => unsubscribe());
  }

  async runTests(tests, watcher, options) {
    const [main, side] = this.lanes;
    const onCluster = tests.filter(({ context }) => context.config.displayName.name === 'e2e');
    const others = tests.filter((test) => !onCluster.includes(test));
    if (onCluster.length === 0) return main.runTests(tests, watcher, options);
    if (this.inBand || others.length === 0) return main.runTests(tests, watcher, { serial: true });
    await Promise.all([
      main.runTests(onCluster, watcher, { serial: true }),
      side.runTests(others, watcher, { serial: false }),
    ]);
  }
};
