import type { Duration } from 'cdk8s';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { dnsSubdomain } from '../../api/names';
import { type SharderConfigFile, sharderConfig } from '../../api/config/sharder';
import { APPLY_AFTER_CA, CRD_MAY_BE_MISSING } from '../internal/gitops';
import { Kube, type NamespacedName } from '../internal/objects';
import { checked, checkedName, seconds } from '../internal/props';
import { refuseUnknownProps } from '../internal/unknown-props';

export interface BuiltInCertificateOptions {
  /**
   * How long a certificate lasts. It is replaced, with its CA, when a third of that is left.
   * @default Duration.days(90)
   */
  readonly validity?: Duration;
}

/** An issuer of cert-manager. */
export interface IssuerRef {
  readonly name: string;
  /**
   * Or "ClusterIssuer", or the kind of an external issuer.
   * @default "Issuer", in the sharder's namespace
   */
  readonly kind?: string;
  /** @default "cert-manager.io" */
  readonly group?: string;
}

export interface CertManagerOptions {
  /**
   * It has to put its CA in `ca.crt`, and keep that CA when it renews a certificate: not ACME, and not self-signed.
   * @default - a CA of the sharder's own, which keeps its key when it is renewed
   */
  readonly issuer?: IssuerRef;
  /**
   * How long a certificate lasts, from an hour to three years. It is renewed when a third of that is left.
   * @default Duration.days(90)
   */
  readonly validity?: Duration;
}

/** @internal */
export interface BoundCertificate {
  readonly config: SharderConfigFile['certificate'];
  /** Unknown for a Secret that the user provides. */
  readonly validitySeconds?: number;
  /** For the Deployment, which is not healthy without the certificate, and for its budget. */
  readonly workloadAnnotations?: Record<string, string>;
}

const HOUR = 3600;
const DAY = 24 * HOUR;
const DEFAULT_VALIDITY = 90 * DAY;
/** The CA is renewed when a third of this is left, so no certificate outlives it. */
const CA_VALIDITY = 3650 * DAY;
const VALIDITY_RULE = 'use from 1 hour to 1095 days, in whole seconds';
const certManagerValidity = z
  .int(VALIDITY_RULE)
  .min(HOUR, VALIDITY_RULE)
  .max(1095 * DAY, VALIDITY_RULE);
const CERT_MANAGER = 'cert-manager.io';
const issuerRef = z.strictObject({
  name: dnsSubdomain,
  kind: z
    .string()
    .regex(/^[A-Z][A-Za-z0-9]*$/, 'use a kind, such as "ClusterIssuer"')
    .default('Issuer'),
  group: dnsSubdomain.default(CERT_MANAGER),
});

/** Where the certificate of the sharder's webhook comes from. */
export class WebhookCertificate {
  /** The sharder makes a CA and a certificate at run time, and keeps them in a Secret. It is `Sharder`'s default. */
  static builtIn(options: BuiltInCertificateOptions = {}): WebhookCertificate {
    return new WebhookCertificate((scope, { name }) => {
      refuseUnknownProps(scope, options, { validity: true }, 'certificate');
      const schema = sharderConfig.shape.certificate.shape.validitySeconds;
      const validitySeconds = seconds(scope, 'certificate.validity', schema, options.validity);
      return {
        config: { secretName: `${name}-webhook-tls`, validitySeconds },
        validitySeconds: validitySeconds ?? DEFAULT_VALIDITY,
      };
    });
  }

  /** cert-manager issues the certificate, and injects its CA into the webhook configurations. */
  static fromCertManager(options: CertManagerOptions = {}): WebhookCertificate {
    return new WebhookCertificate((scope, owner) => addCertManager(scope, owner, options));
  }

  /**
   * A Secret that you keep in the sharder's namespace, with `tls.crt`, `tls.key` and `ca.crt`. The certificate must be
   * for `sharder.<namespace>.svc`. The sharder follows changes, and injects `ca.crt` itself.
   */
  static fromSecret(secretName: string): WebhookCertificate {
    return new WebhookCertificate((scope) => ({
      config: { secretName: checkedName(scope, 'certificate.secretName', dnsSubdomain, secretName), external: true },
    }));
  }

  private constructor(
    /** @internal */
    readonly _bind: (scope: Construct, owner: NamespacedName) => BoundCertificate,
  ) {}
}

/** In Go's format, so that cert-manager does not rewrite the field. */
const goDuration = (total: number) => `${Math.floor(total / HOUR)}h${Math.floor((total % HOUR) / 60)}m${total % 60}s`;

function addCertManager(
  scope: Construct,
  { name, namespace }: NamespacedName,
  options: CertManagerOptions,
): BoundCertificate {
  refuseUnknownProps(scope, options, { issuer: true, validity: true }, 'certificate');
  const validitySeconds =
    seconds(scope, 'certificate.validity', certManagerValidity, options.validity) ?? DEFAULT_VALIDITY;
  const add = (id: string, kind: string, suffix: string, spec: object, wave?: Record<string, string>) => {
    const metadata = { name: `${name}-${suffix}`, namespace, annotations: { ...CRD_MAY_BE_MISSING, ...wave } };
    new Kube.ApiObject(scope, id, { apiVersion: `${CERT_MANAGER}/v1`, kind, metadata, spec });
    return { name: metadata.name, kind, group: CERT_MANAGER };
  };
  const privateKey = (rotationPolicy: string) => ({ algorithm: 'ECDSA', size: 256, rotationPolicy });

  // A self-signed certificate is its own CA, so each renewal would fail handshakes until the new one is injected.
  function ownIssuer() {
    const secretName = `${name}-ca`;
    add('CaCertificate', 'Certificate', 'ca', {
      issuerRef: add('SelfSignedIssuer', 'Issuer', 'self-signed', { selfSigned: {} }),
      isCA: true,
      commonName: `${name}-ca`,
      secretName,
      duration: goDuration(CA_VALIDITY),
      // With the same key and name, the old CA and the renewed one validate the same certificates.
      privateKey: privateKey('Never'),
    });
    return add('CaIssuer', 'Issuer', 'ca', { ca: { secretName } }, APPLY_AFTER_CA);
  }

  // A different Secret from the built-in one, which old pods still write while the rollout lasts.
  const secretName = `${name}-webhook-issued`;
  const wave = options.issuer === undefined ? APPLY_AFTER_CA : undefined;
  const certificate = add(
    'Certificate',
    'Certificate',
    'webhook',
    {
      issuerRef: checked(scope, 'certificate.issuer', issuerRef.optional(), options.issuer) ?? ownIssuer(),
      dnsNames: [`${name}.${namespace}.svc`],
      usages: ['digital signature', 'server auth'],
      secretName,
      duration: goDuration(validitySeconds),
      privateKey: privateKey('Always'),
    },
    wave,
  );
  return {
    config: { secretName, external: true, injectCaFrom: certificate.name },
    validitySeconds,
    workloadAnnotations: wave,
  };
}
