import * as z from 'zod';
import { RING_RESOURCE, ringSpec, ringStatus } from './schema';

const { group, version, resource, kind } = RING_RESOURCE;

export const RING_CRD_NAME = `${resource}.${group}`;

const CONVERGED = '.status.conditions[?(@.type=="Converged")]';

/** The schema in the "structural" subset of OpenAPI that a CRD may use. */
function structural(schema: z.ZodType): object {
  return z.toJSONSchema(schema, {
    target: 'openapi-3.0',
    io: 'input',
    override: ({ jsonSchema }) => {
      delete jsonSchema.propertyNames;
      // These bounds describe JavaScript's integers, not the API's.
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    },
  });
}

/** The `spec` of the ControllerRing CustomResourceDefinition. */
export function ringCrdSpec(): object {
  const openAPIV3Schema = {
    type: 'object',
    description: 'The resources of one sharded controller, and how they are divided among its replicas.',
    required: ['spec'],
    properties: {
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
      spec: { ...structural(ringSpec) },
      status: { ...structural(ringStatus) },
    },
    'x-kubernetes-validations': [
      {
        rule: 'size(self.metadata.name) <= 63',
        message: "a ring's name becomes part of a label key, so it can have at most 63 characters",
      },
    ],
  };
  return {
    group,
    scope: 'Cluster',
    names: { kind, listKind: `${kind}List`, plural: resource, singular: kind.toLowerCase() },
    versions: [
      {
        name: version,
        served: true,
        storage: true,
        subresources: { status: {} },
        additionalPrinterColumns: [
          { name: 'Ready', type: 'string', jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
          { name: 'Available', type: 'integer', jsonPath: '.status.availableShards' },
          { name: 'Shards', type: 'integer', jsonPath: '.status.shards' },
          { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
          // These columns follow the reference's, so that scripts find the reference's in their old places.
          { name: 'Converged', type: 'string', jsonPath: `${CONVERGED}.status` },
          { name: 'Progress', type: 'string', priority: 1, jsonPath: `${CONVERGED}.message` },
        ],
        schema: { openAPIV3Schema },
      },
    ],
  };
}
