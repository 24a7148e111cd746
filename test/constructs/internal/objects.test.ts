import { ApiObject, JsonPatch } from 'cdk8s';
import { k8s } from 'cdk8s-plus-28';
import { paas } from '../paas';

test("the constructs' objects are instances of cdk8s's classes, with no method replaced", () => {
  const { app, sharder } = paas();
  const objects = app.node.findAll().filter(ApiObject.isApiObject);
  expect(objects.length).toBeGreaterThan(15);
  expect(objects.filter((object) => Object.hasOwn(object, 'toJson')).map(({ node }) => node.path)).toEqual([]);
  // Not toBeInstanceOf, which cdk8s makes true for any ApiObject.
  expect(Object.prototype.isPrototypeOf.call(k8s.KubeDeployment.prototype, sharder.deployment)).toBe(true);
});

test("the constructs' objects have the class names of cdk8s", () => {
  const { sharder, ring } = paas();
  expect(sharder.deployment.constructor.name).toBe('KubeDeployment');
  expect(ring.apiObject.constructor.name).toBe('ControllerRing');
});

test("a user's patch has the last word on a cluster-scoped object", () => {
  const { ring, get } = paas();
  ring.apiObject.addJsonPatch(JsonPatch.add('/metadata/namespace', 'for-a-tool'));
  expect(get('ControllerRing', 'paas').metadata.namespace).toBe('for-a-tool');
});
